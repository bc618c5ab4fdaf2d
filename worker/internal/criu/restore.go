package criu

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/sandfleet/sandfleet/internal/snapshot"
	"github.com/sandfleet/sandfleet/worker/internal/cgroup"
	"github.com/sandfleet/sandfleet/worker/internal/dump"
	"github.com/sandfleet/sandfleet/worker/internal/sandbox"
	"github.com/sandfleet/sandfleet/worker/internal/thread"
)

// Site is where a tree is to be restored.
type Site struct {
	// Build returns the root, with the saved files and no mount beneath it, and what gives the source
	// of a mount point, or "". It has a thread to itself, in new mount and network namespaces.
	Build   func() (root string, source func(mountpoint string) string, err error)
	FirstID int
	// Streams become the agent's standard input, output and error.
	Streams []*os.File
	// Programs is empty. The agent ends up in Agent, or if that is nil, beside the worker.
	Programs, Agent *cgroup.Group
	// SharedRoot returns the root that the shared templates have, if the tier has them.
	SharedRoot func() (*os.File, error)
}

// Restore returns a pidfd of the agent, which is this process's child. Its programs are frozen.
func (t *Tool) Restore(ctx context.Context, site Site, scratch string, from snapshot.Source) (pidfd int, err error) {
	dir, err := os.MkdirTemp(scratch, "criu-")
	if err != nil {
		return 0, err
	}
	defer os.RemoveAll(dir)
	pages, release, err := dump.Get(ctx, from, dir)
	defer release()
	if err != nil {
		return 0, err
	}
	// CRIU reads the images with the sandbox's rights, so only the folders above keep them private.
	saved, err := readState(dir)
	if err := cmp.Or(err, remap(dir, site.FirstID), sandbox.OpenToAll(dir)); err != nil {
		return 0, err
	}
	given := &handOver{}
	defer given.close()
	if err := cmp.Or(given.gather(site, saved), site.Programs.Expect(saved.Held)); err != nil {
		return 0, err
	}
	if t.Old {
		if err := reseedKernel(); err != nil {
			return 0, err
		}
	}
	err = thread.Run(func() error {
		if err := ownMounts(unix.CLONE_NEWNET); err != nil {
			return err
		}
		if err := sandbox.SetUpLoopback(); err != nil {
			return err
		}
		for target, file := range pages {
			if err := cmp.Or(os.Chmod(file, 0o644), unix.Mount(file, target, "", unix.MS_BIND, "")); err != nil {
				return &os.PathError{Op: "bind", Path: file, Err: err}
			}
		}
		root, source, err := site.Build()
		if err == nil {
			err = t.lendFindings(dir, root)
		}
		if err != nil {
			return err
		}
		options, err := saved.placing(root, source, dir)
		if err != nil {
			return err
		}
		if err := given.run(ctx, t.args("restore", dir, append(options, given.options...)...)); err != nil {
			if site.Programs.Overflowed() {
				return sandbox.Unfit{Reason: "its processes no longer fit in limits.memory_mb once they are restored"}
			}
			return failure(ctx, "restore its processes", dir, err)
		}
		return nil
	})
	if err != nil {
		return 0, errors.Join(err, site.abandon())
	}
	return site.adopt(ctx, filepath.Join(dir, pidFile))
}

// placing returns the options that give a tree its mounts, and make it this process's child, named in dir.
func (s state) placing(root string, source func(mountpoint string) string, dir string) ([]string, error) {
	options := []string{"--root", root, "--restore-detached", "--restore-sibling", "--pidfile", filepath.Join(dir, pidFile)}
	for i, mountpoint := range s.Mounts {
		if source(mountpoint) == "" {
			return nil, sandbox.Unfit{Reason: fmt.Sprintf("it had a mount at %.200q, which this worker does not make", mountpoint)}
		}
		options = append(options, "--external", fmt.Sprintf("mnt[%s]:%s", mountKey(i), source(mountpoint)))
	}
	return options, nil
}

// reseedKernel voids the key that the C library may keep for getrandom, which an old CRIU copies into every fork.
func reseedKernel() error {
	random, err := os.Open("/dev/urandom")
	if err != nil {
		return err
	}
	defer random.Close()
	return os.NewSyscallError("reseed the kernel", unix.IoctlSetInt(int(random.Fd()), unix.RNDRESEEDCRNG, 0))
}

// abandon ends what a failed restore began. Its first process is this one's child.
func (s Site) abandon(dismissed ...int) error {
	for _, pid := range dismissed {
		_ = unix.Kill(pid, unix.SIGKILL)
	}
	left := append(s.Programs.Members(), dismissed...)
	err := s.Programs.Kill()
	_ = s.Programs.Freeze(context.Background(), false) // under cgroup v1, the frozen cannot die
	for _, pid := range left {
		go unix.Wait4(pid, nil, 0, nil) //nolint:errcheck // the others are not
	}
	return err
}

func (s Site) adopt(ctx context.Context, named string) (pidfd int, err error) {
	text, _ := os.ReadFile(named)
	pid, err := strconv.Atoi(string(text))
	if err != nil || pid <= 0 {
		return 0, errors.Join(errors.New("CRIU did not name the restored agent"), s.abandon())
	}
	if s.Agent == nil {
		s.Agent, err = cgroup.Of(os.Getpid(), false)
	}
	if err == nil {
		err = s.Programs.Dismiss(pid, s.Agent)
	}
	if err == nil {
		err = s.Programs.Freeze(ctx, true)
	}
	if err == nil {
		pidfd, err = unix.PidfdOpen(pid, 0)
	}
	if err != nil {
		return 0, errors.Join(fmt.Errorf("adopt the restored agent: %w", err), s.abandon(pid))
	}
	return pidfd, nil
}
