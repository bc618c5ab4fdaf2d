package microvm

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// firstJailUID starts a range of 2^22 ids, the most threads that Linux can number.
	firstJailUID = 0x7200_0000
	jailID       = "sandfleet"
)

var errEnded = errors.New("firecracker has ended")

// jail is Firecracker under its jailer. The jail is a small tmpfs in a mount
// namespace that ends with the process, so there is never one to clean up, and the
// host's mount table, whose length slows the jailer, does not grow.
type jail struct {
	*process
	// root is how the worker reaches the sockets. It also keeps their paths short.
	root *os.File
}

// jailFile is a file of the host's that the jail shows.
type jailFile struct {
	host, jailed string
	use          use
}

// use is what the VMM may do with a file.
type use int

const (
	readOnly use = iota
	// readWrite is for a file that exists. With no host's path, the jail has a blank placeholder.
	readWrite
	// output is for a file that starts empty.
	output
)

func (f *firecracker) startJailed(base string, files []jailFile) (_ *jail, err error) {
	j := &jail{}
	// It runs from a mount of its own, since the worker's folder may be noexec.
	jailer := jailFile{host: f.jailer, jailed: "jailer"}
	cmd := exec.Command(filepath.Join(base, jailer.jailed))
	cmd.Env = []string{}
	j.process, err = start(cmd, func() (err error) {
		// This thread lasts as long as the VMM, so no other VMM on the host has its number.
		uid := firstJailUID + unix.Gettid()
		cmd.Args = append(cmd.Args, "--id", jailID, "--exec-file", f.path, "--chroot-base-dir", base,
			"--uid", strconv.Itoa(uid), "--gid", strconv.Itoa(uid), "--", "--api-sock", jailAPI, "--level", "Warning")
		root := filepath.Join(base, filepath.Base(f.path), jailID, "root")
		if err = furnish(base, root, uid, files); err == nil {
			err = jailer.show(base, uid)
		}
		if err != nil {
			return fmt.Errorf("build the jail: %w", err)
		}
		j.root, err = os.Open(root)
		return err
	})
	if err != nil {
		j.root.Close()
		return nil, err
	}
	return j, nil
}

// furnish moves the calling thread to new namespaces, with no network, and builds
// the jail's root there.
func furnish(base, root string, uid int, files []jailFile) error {
	if err := unix.Unshare(unix.CLONE_NEWNS | unix.CLONE_NEWNET | unix.CLONE_NEWIPC); err != nil {
		return os.NewSyscallError("unshare", err)
	}
	if err := unix.Mount("", "/", "", unix.MS_REC|unix.MS_SLAVE, ""); err != nil {
		return os.NewSyscallError("mount", err)
	}
	if err := unix.Mount("jail", base, "tmpfs", unix.MS_NOSUID, "size=128m,nr_inodes=64,mode=700"); err != nil {
		return &os.PathError{Op: "mount tmpfs", Path: base, Err: err}
	}
	err := os.MkdirAll(root, 0o700)
	for _, file := range files {
		err = errors.Join(err, file.show(root, uid))
	}
	return err
}

func (f jailFile) show(root string, uid int) error {
	target := filepath.Join(root, f.jailed)
	err := os.WriteFile(target, nil, 0o600)
	if f.host == "" {
		return errors.Join(err, os.Truncate(target, placeholderBytes), os.Chown(target, uid, uid))
	}
	if f.use == output {
		err = errors.Join(err, os.WriteFile(f.host, nil, 0o644), os.Chmod(f.host, 0o644))
	}
	if f.use != readOnly {
		err = errors.Join(err, os.Chown(f.host, uid, uid))
	}
	if err != nil {
		return err
	}
	err = unix.Mount(f.host, target, "", unix.MS_BIND, "")
	if err == nil && f.use == readOnly {
		err = unix.Mount("", target, "", unix.MS_BIND|unix.MS_REMOUNT|unix.MS_RDONLY, "")
	}
	if err != nil {
		return &os.PathError{Op: "bind", Path: f.host, Err: err}
	}
	return nil
}

// connect dials a socket in the jail, waiting for Firecracker to listen on it.
func (j *jail) connect(ctx context.Context, socket string) (net.Conn, error) {
	var dialer net.Dialer
	if j.ended() {
		return nil, errEnded
	}
	path := fmt.Sprintf("/proc/self/fd/%d%s", j.root.Fd(), socket)
	for pause := time.Millisecond; ; pause += pause / 8 {
		conn, err := dialer.DialContext(ctx, "unix", path)
		if !errors.Is(err, unix.ENOENT) && !errors.Is(err, unix.ECONNREFUSED) {
			return conn, err
		}
		select {
		case <-j.exited:
			return nil, errEnded
		case <-time.After(pause):
		}
	}
}

// take opens what the VMM left in its root, and removes its name, so that it cannot pass for
// a later file. It may be anything, so take follows no link and waits for no pipe.
func (j *jail) take(name string) (*os.File, error) {
	defer func() { _ = unix.Unlinkat(int(j.root.Fd()), filepath.Base(name), 0) }()
	fd, err := unix.Openat(int(j.root.Fd()), filepath.Base(name), unix.O_RDONLY|unix.O_NOFOLLOW|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, &os.PathError{Op: "open in the jail", Path: name, Err: err}
	}
	return os.NewFile(uintptr(fd), name), nil
}

func (j *jail) close() error { return errors.Join(j.process.close(), j.root.Close()) }
