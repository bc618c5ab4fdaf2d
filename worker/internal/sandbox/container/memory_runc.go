package container

import (
	"cmp"
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"

	"github.com/sandfleet/sandfleet/internal/snapshot"
	"github.com/sandfleet/sandfleet/schema"
	pb "github.com/sandfleet/sandfleet/worker/internal/agentproto"
	"github.com/sandfleet/sandfleet/worker/internal/criu"
	"github.com/sandfleet/sandfleet/worker/internal/languages"
	"github.com/sandfleet/sandfleet/worker/internal/proc"
	"github.com/sandfleet/sandfleet/worker/internal/sandbox"
)

// runc cannot run CRIU inside the container's network namespace, or hand over the programs'
// cgroup. So the driver runs CRIU itself. What comes back has the namespaces, capabilities and
// filter that runc gave it, but is the worker's child, and containerd does not list it.

// devices are those that runc mounts from the host.
var devices = []string{"/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom", "/dev/tty"}

func (b *box) saveWithCRIU(ctx context.Context, to snapshot.Sink) error {
	tool, err := criu.Find()
	if err != nil {
		return err
	}
	provided := func(m *mountinfo.Info) bool { return b.source(m.Mountpoint) != "" }
	return tool.Save(ctx, criu.Tree{PID: b.first.Pid, Programs: b.programs, Provided: provided}, b.driver.platforms.Scratch(), to)
}

// source returns what is to be mounted in a restored container, or "" if CRIU makes that mount again by itself.
func (b *box) source(mountpoint string) string {
	switch {
	case mountpoint == languages.PlatformDir:
		return b.platformMount()
	case mountpoint == "/dev/shm":
		return b.volume.Shm()
	case mountpoint == cgroupSocket:
		return b.socket()
	case slices.Contains(devices, mountpoint):
		return mountpoint
	}
	return b.mask(mountpoint, os.DevNull)
}

// mask returns what hides a mount point, or "" if that is not to be hidden.
func (b *box) mask(mountpoint, null string) string {
	if !slices.Contains(maskedPaths, mountpoint) {
		return ""
	}
	if info, err := os.Stat(mountpoint); err == nil && info.IsDir() {
		return b.emptyFolder()
	}
	return null
}

func (b *box) emptyFolder() string { return filepath.Join(b.dir, "empty") }

func (b *box) criuSteps(ctx context.Context, from snapshot.Source) []sandbox.Step {
	return b.childSteps(ctx, b.id+".agent",
		func(streams []*os.File) error { return b.restoreWithCRIU(ctx, streams, from) },
		func(pipes pb.Pipes) (sandbox.Line, error) { return sandbox.ResumeLine(ctx, pipes, from) })
}

// childSteps are taskSteps for an agent that CRIU starts, in a new cgroup.
func (b *box) childSteps(ctx context.Context, group string, restore func(streams []*os.File) error, reach func(pb.Pipes) (sandbox.Line, error)) []sandbox.Step {
	var ours [3]*os.File
	var theirs []*os.File
	closeAll := func(files []*os.File) error {
		for _, file := range files {
			_ = file.Close() // its user may have done so
		}
		return nil
	}
	return []sandbox.Step{
		{Name: "make the agent's cgroup", Do: func() (err error) {
			b.group, err = b.driver.cgroups.New(group)
			return err
		}, Undo: func() error { return b.group.Remove() }},
		{Name: "limit the agent", Do: func() error {
			return b.group.Limit(ctx, schema.Limits{MemoryMB: startMemoryBytes >> 20, Processes: startProcesses})
		}},
		{Name: "make the pipes", Do: func() (err error) {
			ours, theirs, err = sandbox.Streams()
			return err
		}, Undo: func() error { return closeAll(append(theirs, ours[:]...)) }},
		{Name: "restore the agent", Do: func() error { return errors.Join(restore(theirs), closeAll(theirs)) }, Undo: b.endRestored},
		{Name: "reach the agent", Do: func() (err error) {
			b.Line, err = reach(pb.Pipes{In: ours[1], Out: ours[0]})
			return err
		}, Undo: func() error { return b.Close() }},
	}
}

func (b *box) restoreWithCRIU(ctx context.Context, streams []*os.File, from snapshot.Source) error {
	tool, err := criu.Find()
	if err := cmp.Or(err, os.Mkdir(b.emptyFolder(), 0o755), os.WriteFile(b.socket(), nil, 0o600)); err != nil {
		return err
	}
	pidfd, err := tool.Restore(ctx, criu.Site{
		Build: func() (string, func(string) string, error) {
			return b.volume.Root(), b.source, unix.Mount("tmpfs", b.emptyFolder(), "tmpfs", unix.MS_RDONLY, "")
		},
		FirstID: b.ids.ID, Streams: streams, Programs: b.programs, Agent: b.group,
	}, b.driver.platforms.Scratch(), from)
	if err != nil {
		return err
	}
	defer unix.Close(pidfd)
	b.first, err = os.FindProcess(proc.PIDOf(pidfd))
	return err
}

func (b *box) endRestored() error {
	_ = b.first.Kill() // it may have ended
	_ = b.thaw()
	_, err := b.first.Wait()
	return err
}
