package container

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"

	pb "github.com/sandfleet/sandfleet/worker/internal/agentproto"
	"github.com/sandfleet/sandfleet/worker/internal/criu"
	"github.com/sandfleet/sandfleet/worker/internal/sandbox"
)

// plainCheckpoint makes containers with the capabilities, filter and table of mounts that runc gave its
// original. Each has a uid, namespaces, a cgroup and scratch folders of its own.
type plainCheckpoint struct {
	*criu.Checkpoint
	dev  devFolder
	line sandbox.Line
}

func (b *box) checkpointWithCRIU(ctx context.Context, dir string) (copySteps, error) {
	tool, err1 := criu.Find()
	dev, err2 := readDev(fmt.Sprintf("/proc/%d/root/dev", b.first.Pid))
	if err := cmp.Or(err1, err2, b.driver.noDevices); err != nil {
		return nil, err
	}
	provided := func(m *mountinfo.Info) bool { return b.plainSource(m.Mountpoint) != "" }
	saved, err := tool.Checkpoint(ctx, criu.Original{PID: b.first.Pid, ID: b.ids.ID, Group: b.group, Provided: provided}, dir)
	return plainCheckpoint{saved, dev, b.Line}.steps, err
}

func (c plainCheckpoint) steps(ctx context.Context, b *box) []sandbox.Step {
	restore := func(streams []*os.File) (err error) {
		b.first, err = c.Restore(ctx, criu.Copy{
			Build: func() (string, func(string) string, error) { return b.buildCopy(c.dev) },
			Uses:  []string{b.dir, b.platform.Dir}, ID: b.ids.ID, Streams: streams, Group: b.group, Devices: b.driver.devices,
		})
		return err
	}
	reach := func(pipes pb.Pipes) (sandbox.Line, error) { return c.line.Again(ctx, pipes) }
	meter := sandbox.Step{Name: "make the meter", Do: func() error {
		// Adopted, the group leaves the agent and the template out of the job's limits.
		group, err := groupOf(b.id, b.first.Pid, false)
		if err == nil {
			b.group.Release()
			b.group, b.meter = group, &plainMeter{Group: group, files: scratch(b.dir)}
		}
		return err
	}}
	return append(slices.Concat(b.scratchSteps(), b.childSteps(ctx, b.id, restore, reach)), meter)
}

// buildCopy mounts what CRIU would otherwise start a tar for.
func (b *box) buildCopy(dev devFolder) (root string, source func(string) string, err error) {
	err = cmp.Or(dev.mount(b.ownDev()), os.Mkdir(b.emptyFolder(), 0o755), unix.Mount("tmpfs", b.emptyFolder(), "tmpfs", unix.MS_RDONLY, "size=4k,nr_inodes=1"))
	return b.image.root, b.plainSource, err
}

func (b *box) ownDev() string { return filepath.Join(b.dir, "dev") }

// plainSource is source for a plain container.
func (b *box) plainSource(mountpoint string) string {
	if mountpoint == "/dev" {
		return b.ownDev()
	}
	for _, mount := range b.plainMounts() {
		if mount.Destination == mountpoint {
			return mount.Source
		}
	}
	return b.mask(mountpoint, filepath.Join(b.ownDev(), "null"))
}
