//go:build !linux

package vmimages

import "syscall"

func flush(string) error { return syscall.Sync() }
