package namespaces

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"

	"github.com/sandfleet/sandfleet/internal/snapshot"
	pb "github.com/sandfleet/sandfleet/worker/internal/agentproto"
	"github.com/sandfleet/sandfleet/worker/internal/criu"
	"github.com/sandfleet/sandfleet/worker/internal/proc"
	"github.com/sandfleet/sandfleet/worker/internal/sandbox"
)

// Memory implements sandbox.Checkpointer, as do Save and Restore, for a Host with Platforms.
func (h *Host) Memory(context.Context) (string, error) {
	tool, err := criu.Find()
	if err != nil {
		return "", err
	}
	if h.cgroups == nil {
		return "", fmt.Errorf("keeping memory needs a cgroup: %w", h.noCgroups)
	}
	return tool.Offer, nil
}

// Save is described with Memory.
func (h *Host) Save(ctx context.Context, from sandbox.Sandbox, to snapshot.Sink) error {
	tool, err := criu.Find()
	if err != nil {
		return err
	}
	f := from.(*Full)
	tree := criu.Tree{PID: proc.PIDOf(f.agent), Programs: f.group, Provided: func(m *mountinfo.Info) bool { return m.FSType != "proc" }}
	if err := tool.Save(ctx, tree, h.Platforms.Scratch(), to); err != nil {
		return err
	}
	return cmp.Or(f.SaveLine(ctx, to), f.platform.Save(ctx, to))
}

// Restore is described with Memory.
func (h *Host) Restore(ctx context.Context, spec sandbox.Spec, from snapshot.Source) (sandbox.Sandbox, error) {
	f := &Full{host: h, spec: spec, undo: sandbox.Undo{Fault: h.Fault}}
	var release func() error
	return f.create(ctx,
		sandbox.Step{Name: "fetch the agent's files", Do: func() (err error) {
			f.platform, release, err = h.Platforms.Load(ctx, from, f.platform)
			return err
		}, Undo: func() error { return release() }},
		sandbox.Step{Name: "restore the agent", Do: func() error { return f.restore(ctx, from) }, Undo: f.end})
}

func (f *Full) restore(ctx context.Context, from snapshot.Source) error {
	tool, err := criu.Find()
	if err != nil {
		return err
	}
	ours, theirs, err := sandbox.Streams()
	defer closeFiles(theirs...)
	if err != nil {
		return err
	}
	site := criu.Site{
		Build:   func() (string, func(string) string, error) { return f.rebuild(ctx, from) },
		FirstID: f.ids.ID, Streams: theirs, Programs: f.group,
	}
	if f.spec.Image.Runtime.Forks() {
		site.SharedRoot = func() (*os.File, error) { return f.host.sharedRoot(ctx, f.spec.Image) }
	}
	if f.agent, err = tool.Restore(ctx, site, f.host.Platforms.Scratch(), from); err != nil {
		closeFiles(append(ours[:], f.files)...)
		return err
	}
	f.reaped, f.stderr = reap(f.agent), ours[2]
	if f.Line, err = sandbox.ResumeLine(ctx, pb.Pipes{In: ours[1], Out: ours[0]}, from); err != nil {
		_ = f.end()
	}
	return err
}

// rebuild makes the root as for a new sandbox, and then sets aside each mount beneath it for CRIU to put back.
func (f *Full) rebuild(ctx context.Context, from snapshot.Source) (root string, source func(string) string, err error) {
	files, err := from.Open(ctx, sandbox.FilesPart)
	if err != nil {
		return "", nil, err
	}
	defer files.Close()
	b, plan := &builder{}, f.plan()
	f.volume, root = plan.Volume, plan.Volume.Root()
	b.openWorkbench()
	if volume := b.fullRoot(plan, files); len(volume) > 0 {
		f.files = os.NewFile(uintptr(volume[0]), "volume")
	}
	mounts, err := mountinfo.GetMounts(func(m *mountinfo.Info) (skip, stop bool) { return !strings.HasPrefix(m.Mountpoint, root+"/"), false })
	slices.SortFunc(mounts, func(a, b *mountinfo.Info) int { return len(b.Mountpoint) - len(a.Mountpoint) })
	sources := map[string]string{}
	for i, m := range mounts {
		aside := workbench + "/" + strconv.Itoa(i)
		b.mountPoint(m.Mountpoint, aside)
		b.mount(m.Mountpoint, aside, "", unix.MS_MOVE, "")
		sources[m.Mountpoint[len(root):]] = aside
	}
	return root, func(mountpoint string) string { return sources[mountpoint] }, cmp.Or(b.err, err)
}

// sharedRoot asks the fork server for its root. The one in /proc is at times that of
// a sandbox which it is making, and a file from there loses its path when that sandbox ends.
func (h *Host) sharedRoot(ctx context.Context, image *sandbox.Image) (*os.File, error) {
	s, err := h.server(image)
	if err != nil {
		return nil, err
	}
	answer := s.channel.Call(ctx, "root")
	if answer.Err != nil || len(answer.FDs) != 1 {
		return nil, errors.Join(errors.New("open the fork server's root"), answer.Err)
	}
	return os.NewFile(uintptr(answer.FDs[0]), "root"), nil
}
