//go:build !linux

package launch

import "syscall"

func endWithParent(*syscall.SysProcAttr) {}
