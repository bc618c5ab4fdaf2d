// Package cage walls in forks of a warm Python template with namespaces, a
// cgroup and seccomp. It is the process tier, and the inside of a microVM.
//
// A Host has one warden, which makes the namespaces, and one process for each
// template. Their Python is in the guest package.
package cage

import (
	"context"
	"fmt"
	"os"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/hashicorp/go-hclog"

	"github.com/sandfleet/sandfleet/worker/internal/cgroup"
	"github.com/sandfleet/sandfleet/worker/internal/guest"
)

// Config describes what a Host's sandboxes hold.
type Config struct {
	// Root is an image's unpacked root. If it is empty, sandboxes get the
	// host's /usr, a few files of its /etc, and Extra.
	Root    string
	Extra   []Mount
	Runtime guest.Runtime
	// Name tells this Host's cgroups from those of others on the machine.
	Name string
	Log  hclog.Logger
}

// Mount shows a host's file or folder, read-only, at Target.
type Mount struct{ Source, Target string }

// Host makes cages.
type Host struct {
	config Config
	// privileged is set if each cage can have a uid of its own.
	privileged bool
	// cgroups is nil where the machine gives this user none, for the reason in noCgroups.
	cgroups   *cgroup.Tree
	noCgroups error
	made      atomic.Int64

	mu     sync.Mutex
	warden *warden
}

// Open starts a Host, or fails if it cannot build a wall.
func Open(ctx context.Context, config Config) (*Host, error) {
	if config.Log == nil {
		config.Log = hclog.NewNullLogger()
	}
	h := &Host{config: config, privileged: privileged()}
	h.cgroups, h.noCgroups = cgroup.Open(config.Name)
	if err := h.Warm(ctx, guest.Plain); err != nil {
		_ = h.Close()
		return nil, err
	}
	return h, nil
}

// privileged reports whether this is root with every uid at its disposal,
// which it is not in a rootless container.
func privileged() bool {
	mapping, err := os.ReadFile("/proc/self/uid_map")
	return os.Geteuid() == 0 && (err != nil || strings.Contains(string(mapping), "4294967295"))
}

// Warnings names each protection that the machine withholds, and its substitute.
func (h *Host) Warnings() (warnings []string) {
	if !h.privileged {
		warnings = append(warnings, "not root: sandboxes are kept apart by namespaces, but all have this user's uid on the host")
	}
	if h.cgroups == nil {
		warnings = append(warnings, fmt.Sprintf("no cgroup (%v): memory and CPU time are sampled every %v, "+
			"processes are held by RLIMIT_NPROC, and cpus is not enforced; run as root, "+
			"or under `systemd-run --user --scope -p Delegate=yes`", h.noCgroups, sampleEvery))
	}
	return warnings
}

// Warm returns once a template has loaded.
func (h *Host) Warm(ctx context.Context, template guest.Template) error {
	w, err := h.liveWarden()
	if err != nil {
		return err
	}
	_, err = w.template(ctx, template)
	return err
}

// liveWarden replaces a warden that has died, and with it all of its cages.
func (h *Host) liveWarden() (w *warden, err error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.warden != nil && !h.warden.channel.Alive() {
		h.config.Log.Warn("the warden died; starting another")
		h.warden.stop()
		h.warden = nil
	}
	if h.warden == nil {
		h.warden, err = startWarden(h.config, h.privileged)
	}
	return h.warden, err
}

// Close ends the warden, its templates and any cage that is left.
func (h *Host) Close() error {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.warden != nil {
		h.warden.stop()
	}
	if h.cgroups == nil {
		return nil
	}
	return h.cgroups.Close()
}
