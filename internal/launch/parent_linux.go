package launch

import "syscall"

// endWithParent has a child clean up and end if its launcher is killed.
func endWithParent(attr *syscall.SysProcAttr) { attr.Pdeathsig = syscall.SIGTERM }
