package namespaces

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strconv"

	"github.com/sandfleet/sandfleet/schema"
	"github.com/sandfleet/sandfleet/worker/internal/agent"
	"github.com/sandfleet/sandfleet/worker/internal/agent/pid1"
	pb "github.com/sandfleet/sandfleet/worker/internal/agentproto"
	"github.com/sandfleet/sandfleet/worker/internal/disk"
	"github.com/sandfleet/sandfleet/worker/internal/forkserver"
	"github.com/sandfleet/sandfleet/worker/internal/sandbox"
	"github.com/sandfleet/sandfleet/worker/internal/syscalls"
)

// fullPlan is what the worker tells the processes that become a Full sandbox.
type fullPlan struct {
	Image  sandbox.Image
	Volume disk.Volume
	Agent  pid1.Config
	// Inherited is how many descriptors the agent is to keep, counted from 0.
	Inherited int
	// Platform, if set, is the folder that the agent is to run from.
	Platform string
	// Layer is set if there is one to read from layerFD.
	Layer bool
	// Blank is set if the image comes later.
	Blank bool
}

// start starts the agent, and offers it a fork of the shared template.
func (f *Full) start(ctx context.Context, from io.Reader) error {
	// These become the agent's descriptors, in order.
	var theirs []*os.File
	defer func() { closeFiles(theirs...) }()
	shared, err := f.sharedTemplate()
	if err != nil {
		return err
	}
	var template *template
	if shared != nil {
		if template, err = shared.template(ctx, f.spec.Template); err != nil && f.spec.Image.Cached != nil && ctx.Err() == nil {
			shared = nil // its Python has never been tried, and the agent can do without
		} else if err != nil {
			return fmt.Errorf("load the %s template: %w", f.spec.Template, err)
		}
	}
	ours, theirs, err := sandbox.Streams()
	if err != nil {
		return err
	}
	plan := f.plan()
	f.volume, plan.Layer, plan.Agent.Changed = plan.Volume, from != nil, from != nil
	var offer []*os.File // for the template: its channel to the agent, and the cgroup's entrances
	if template != nil {
		var agents, templates *os.File
		if agents, templates, err = forkserver.Pair(); err == nil {
			defer templates.Close()
			plan.Agent.Template, theirs, offer = len(theirs), append(theirs, agents), append(offer, templates)
		}
	}
	if f.group != nil && err == nil {
		var entrances []int
		entrances, err = f.group.Entrances()
		for _, fd := range entrances {
			file := os.NewFile(uintptr(fd), "cgroup")
			plan.Agent.Cgroup, theirs, offer = append(plan.Agent.Cgroup, len(theirs)), append(theirs, file), append(offer, file)
		}
	}
	if plan.Inherited = len(theirs); err == nil {
		err = f.launch(ctx, plan, shared, theirs, from)
	}
	if err != nil {
		defer closeFiles(ours[:]...)
		closeFiles(theirs...)
		if refusal, ok := errors.AsType[*schema.Error](err); ok {
			return refusal
		}
		return fmt.Errorf("%w: %s", err, sandbox.LastWords(ours[2]))
	}
	if f.pipes, f.stderr = (pb.Pipes{In: ours[1], Out: ours[0]}), ours[2]; !f.blank {
		f.Line = sandbox.NewLine(f.pipes)
	}
	if template != nil {
		f.offerTemplate(template, offer)
	}
	return nil
}

func (f *Full) plan() fullPlan {
	h, spec := f.host, f.spec
	plan := fullPlan{
		Image: *spec.Image, Blank: f.blank,
		Volume: disk.Volume{
			Dir: workbench + "/volume", SizeMB: spec.Size.DiskMB, Writable: spec.Disk, Sudo: spec.Root,
			FirstID: f.ids.ID, Unshifted: !h.privileged,
		},
		Agent: pid1.Config{
			Config: agent.Config{Runtime: spec.Runtime(), Disk: spec.Disk, AllowRoot: spec.Root, Nice: f.group == nil},
			Users:  pid1.OneID, Sample: f.group == nil,
		},
	}
	if f.platform != nil {
		plan.Platform = f.platform.Dir
	}
	if spec.Disk && h.privileged && f.platform != nil {
		plan.Agent.Users = pid1.SharedIDs
	} else if h.privileged {
		plan.Agent.Users = pid1.ManyIDs
	}
	if f.loop != nil {
		plan.Volume.Device = f.loop.Name()
	} else if spec.Disk {
		plan.Volume.Device = h.Device
	}
	plan.Agent.FilesInMemory = plan.Volume.Device == ""
	return plan
}

// offerTemplate does not wait. An agent that hears nothing from it starts its own.
func (f *Full) offerTemplate(template *template, files []*os.File) {
	fds := []int{f.agent}
	for _, file := range files {
		fds = append(fds, int(file.Fd()))
	}
	var capabilities uint64
	if f.spec.Root {
		capabilities = syscalls.RootCapabilities
	}
	_ = template.Send("reside "+strconv.FormatUint(capabilities, 10), fds, func(forkserver.Answer) {})
}

func closeFiles(files ...*os.File) {
	for _, file := range files {
		_ = file.Close()
	}
}
