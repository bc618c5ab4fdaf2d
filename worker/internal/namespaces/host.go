// Package namespaces walls in programs with namespaces, a cgroup and seccomp. It
// is the process tier, and the inside of a microVM. It makes two kinds of sandbox:
//
//   - A Plain one is a fork of a shared Python template on a read-only root. Its
//     agent works from outside, and it takes about a millisecond to make.
//   - A Full one has the agent as its process 1, and a root of its own. It is for
//     a sandbox with a disk, and for one that has no template.
package namespaces

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/hashicorp/go-hclog"

	"github.com/sandfleet/sandfleet/schema"
	"github.com/sandfleet/sandfleet/worker/internal/cgroup"
	"github.com/sandfleet/sandfleet/worker/internal/disk"
	"github.com/sandfleet/sandfleet/worker/internal/meter"
	"github.com/sandfleet/sandfleet/worker/internal/platform"
	"github.com/sandfleet/sandfleet/worker/internal/sandbox"
	"github.com/sandfleet/sandfleet/worker/internal/sandbox/blank"
)

// Config describes a Host.
type Config struct {
	// Name tells this Host's cgroups from those of others on the machine.
	Name string
	// Disks is where disks are made. Without it, Device is the one disk that there is.
	Disks  *disk.Folder
	Device string
	// Platforms has the files that agents run from. Without it they run from this
	// very binary, which must be out of their programs' reach, and no memory can be kept.
	Platforms *platform.Store
	// FetchAhead has the next plain sandboxes in line copy the pages that a program is likely to need.
	FetchAhead bool
	Log        hclog.Logger
	// Fault is nil outside tests.
	Fault func(step string) error
}

// Sandbox is a Plain or a Full one.
type Sandbox interface {
	sandbox.Sandbox
	// Serve joins a connection from elsewhere to the agent, until either ends.
	Serve(conn io.ReadWriteCloser)
	// Controller is Meter and Freeze in one.
	Controller() meter.Controller
	// ServeExport is Export, to the layer.Index.Receive at the other end of conn, which is told of any failure.
	ServeExport(ctx context.Context, conn io.ReadWriter) error
}

// Host makes sandboxes.
type Host struct {
	Config
	// privileged is set if each sandbox can have ids of its own.
	privileged bool
	// cgroups is nil where the machine gives this user none, for the reason in noCgroups.
	cgroups   *cgroup.Tree
	noCgroups error
	made      atomic.Int64

	// servers has a *served for each *sandbox.Image that has needed a fork server.
	servers sync.Map
	spare   *blank.Spare[*Full]
}

// Open returns a Host. It starts no process until it is given an image.
func Open(config Config) *Host {
	h := &Host{Config: config, privileged: privileged()}
	h.spare = blank.NewSpare(h.newBlank, h.Log)
	h.cgroups, h.noCgroups = cgroup.Open(config.Name)
	return h
}

// privileged reports whether this is root with every uid at its disposal,
// which it is not in a rootless container.
func privileged() bool {
	mapping, err := os.ReadFile("/proc/self/uid_map")
	return os.Geteuid() == 0 && (err != nil || strings.Contains(string(mapping), "4294967295"))
}

// Capabilities implements that part of sandbox.Driver.
func (h *Host) Capabilities() sandbox.Capabilities {
	return sandbox.Capabilities{RealDisk: h.realDisk(), Owners: h.privileged, CPUShare: h.cgroups != nil, CopiesForks: true}
}

func (h *Host) realDisk() bool { return h.privileged && (h.Disks == nil || h.Disks.NoLoop() == nil) }

// Warnings names each protection that the machine withholds, and its substitute.
func (h *Host) Warnings() (warnings []string) {
	if !h.privileged {
		warnings = append(warnings,
			"not root: sandboxes are kept apart by namespaces, but all have this user's uid on the host",
			"not root: a sandbox's disk is in memory and counts against memory_mb; user: root works, but sudo and apt-get do not")
	}
	if h.cgroups == nil {
		warnings = append(warnings, fmt.Sprintf("no cgroup (%v): memory and CPU time are sampled every %v, "+
			"processes are held by RLIMIT_NPROC, cpus is not enforced, and sessions only run at a lower priority than jobs; run as root, "+
			"or under `systemd-run --user --scope -p Delegate=yes`", h.noCgroups, meter.SampleEvery))
	}
	return warnings
}

func isFull(spec sandbox.Spec) bool { return spec.Disk || !spec.Runtime().Forks() }

// Size implements that part of sandbox.Driver.
func Size(spec sandbox.Spec, limits schema.Limits) sandbox.Size {
	if isFull(spec) {
		return sandbox.Size{DiskMB: limits.DiskMB}
	}
	return sandbox.Size{}
}

// Create makes whichever kind of sandbox the spec needs.
func (h *Host) Create(ctx context.Context, spec sandbox.Spec) (Sandbox, error) {
	if f, ok := h.spare.Take(ctx, spec); ok {
		return f, nil
	}
	if isFull(spec) {
		return h.newFull(ctx, spec, nil)
	}
	return h.NewPlain(ctx, spec.Image)
}

func (h *Host) groupName() string { return strconv.FormatInt(h.made.Add(1), 10) }

// Close ends the fork servers, their templates and any sandbox that is left.
func (h *Host) Close() (err error) {
	err = h.spare.Close()
	for image := range h.servers.Range {
		err = errors.Join(err, h.Unload(image.(*sandbox.Image)))
	}
	if h.Disks != nil {
		err = errors.Join(err, h.Disks.Close())
	}
	if h.Platforms != nil {
		err = errors.Join(err, h.Platforms.Close())
	}
	if h.cgroups != nil {
		err = errors.Join(err, h.cgroups.Close())
	}
	return err
}
