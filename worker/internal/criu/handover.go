package criu

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/sandfleet/sandfleet/worker/internal/sandbox"
)

// handOver is the descriptors that stand in for those that a tree had from outside.
type handOver struct {
	files, owned, entrances []*os.File
	options                 []string
}

func (h *handOver) add(key string, file *os.File) {
	h.options = append(h.options, "--inherit-fd", fmt.Sprintf("fd[%d]:%s", 3+len(h.files), key))
	h.files = append(h.files, file)
}

func (h *handOver) own(fd int) *os.File {
	h.owned = append(h.owned, os.NewFile(uintptr(fd), "inherited"))
	return h.owned[len(h.owned)-1]
}

func (h *handOver) close() {
	for _, file := range h.owned {
		_ = file.Close()
	}
}

func (h *handOver) gather(site Site, saved state) error {
	for i, key := range saved.Streams {
		h.add(key, site.Streams[i])
	}
	entrances, err := site.Programs.Entrances()
	for _, fd := range entrances {
		h.entrances = append(h.entrances, h.own(fd))
	}
	if err != nil {
		return err
	}
	if len(entrances) != len(saved.Cgroups) {
		return sandbox.Unfit{Reason: "the memory was saved on a host with other cgroup controllers"}
	}
	for i, key := range saved.Cgroups {
		h.add(cgroupKey(key), h.entrances[i])
	}
	if len(saved.Shared) == 0 {
		return nil
	}
	return h.gatherShared(site, saved.Shared)
}

func (h *handOver) gatherShared(site Site, paths map[string]string) error {
	if site.SharedRoot == nil {
		return sandbox.Unfit{Reason: "it has mapped files from outside its root"}
	}
	root, err := site.SharedRoot()
	if err != nil {
		return err
	}
	defer root.Close()
	for key, path := range paths {
		fd, err := unix.Openat2(int(root.Fd()), path, &unix.OpenHow{Flags: unix.O_RDONLY | unix.O_CLOEXEC, Resolve: unix.RESOLVE_IN_ROOT})
		if err != nil {
			return sandbox.Refusal(fmt.Sprintf("its interpreter has loaded %s, which this worker cannot open: %v", path, err))
		}
		h.add(key, h.own(fd))
	}
	return nil
}

// run runs CRIU with the descriptors, and in the programs' cgroup, which is then charged for the memory that it restores.
func (h *handOver) run(ctx context.Context, argv []string) error {
	// Under cgroup v1, a process that moves itself waits for no host-wide lock.
	var script string
	for i := range h.entrances {
		script += fmt.Sprintf("echo 0 >/proc/self/fd/%d && ", 3+len(h.files)+i)
	}
	cmd := exec.CommandContext(ctx, "/bin/sh", append([]string{"-c", script + `exec "$@"`, "sh"}, argv...)...)
	cmd.ExtraFiles, cmd.SysProcAttr = slices.Concat(h.files, h.entrances), &syscall.SysProcAttr{Setsid: true, Pdeathsig: syscall.SIGKILL}
	return cmd.Run()
}
