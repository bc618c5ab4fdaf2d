//go:build !linux

package vmimages

import "syscall"

// asImageRoot has no namespaces to offer, so the command fails at its first mount.
func asImageRoot(bool) *syscall.SysProcAttr { return nil }
