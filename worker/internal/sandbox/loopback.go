package sandbox

import (
	"cmp"
	"os"

	"golang.org/x/sys/unix"
)

// SetUpLoopback raises the loopback of this thread's new network namespace, and lets any user listen on any port.
func SetUpLoopback() error {
	socket, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer unix.Close(socket)
	request, err := unix.NewIfreq("lo")
	if err != nil {
		return err
	}
	request.SetUint16(unix.IFF_UP)
	return cmp.Or(unix.IoctlIfreq(socket, unix.SIOCSIFFLAGS, request), os.WriteFile("/proc/sys/net/ipv4/ip_unprivileged_port_start", []byte("0"), 0))
}
