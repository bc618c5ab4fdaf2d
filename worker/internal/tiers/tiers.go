// Package tiers knows every tier by name. A new tier is one more entry in Options.tiers.
package tiers

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/hashicorp/go-hclog"

	"github.com/sandfleet/sandfleet/schema"
	"github.com/sandfleet/sandfleet/vmimages"
	"github.com/sandfleet/sandfleet/worker/internal/sandbox"
	"github.com/sandfleet/sandfleet/worker/internal/sandbox/container"
	"github.com/sandfleet/sandfleet/worker/internal/sandbox/microvm"
	"github.com/sandfleet/sandfleet/worker/internal/sandbox/process"
)

// Options holds the operator's settings for each tier. The zero value has the defaults.
type Options struct {
	// Python, Bash and Node are the host's interpreters, for the process tier with no image.
	Python, Bash, Node string
	// ContainerdSocket is a running containerd's. Without it the tier starts its own.
	ContainerdSocket string
	// ContainerRuntime is runc, gvisor, kata or the name of a shim.
	ContainerRuntime string
	// AllowOldRunc accepts a runc whose version lacks the known escape fixes.
	AllowOldRunc bool
	// VMM is firecracker or qemu.
	VMM string
}

type entry struct {
	open  func(context.Context, sandbox.Config) (sandbox.Driver, error)
	probe func(context.Context) sandbox.Probe
}

func (o Options) tiers() map[schema.Tier]entry {
	return map[schema.Tier]entry{
		schema.TierProcess: {
			open:  process.Open,
			probe: func(ctx context.Context) sandbox.Probe { return process.Probe(ctx, o.host()) },
		},
		schema.TierContainer: bind(container.Open, container.Probe,
			container.Options{Socket: o.ContainerdSocket, Runtime: o.ContainerRuntime, AllowOldRunc: o.AllowOldRunc}),
		schema.TierMicroVM: bind(microvm.Open, microvm.Probe, microvm.Options{VMM: o.VMM}),
	}
}

func (o Options) host() process.Options {
	return process.Options{Python: o.Python, Bash: o.Bash, Node: o.Node}
}

func bind[O any](
	open func(context.Context, sandbox.Config, O) (sandbox.Driver, error), probe func(context.Context, O) sandbox.Probe, options O,
) entry {
	return entry{
		open: func(ctx context.Context, config sandbox.Config) (sandbox.Driver, error) {
			return open(ctx, config, options)
		},
		probe: func(ctx context.Context) sandbox.Probe { return probe(ctx, options) },
	}
}

// Open starts a tier's driver in a folder of its own.
func Open(ctx context.Context, o Options, tier schema.Tier, dir string, log hclog.Logger) (sandbox.Driver, error) {
	e, known := o.tiers()[tier]
	if !known {
		return nil, fmt.Errorf("there is no tier %q; choose from %v", tier, schema.Tiers())
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	driver, err := e.open(ctx, sandbox.Config{Dir: dir, Log: log})
	return driver, advise(err)
}

// Load returns an image once a driver can make sandboxes of it. An empty name
// means the host's interpreters, which only the process tier can use.
func Load(ctx context.Context, o Options, driver sandbox.Driver, name string, log hclog.Logger) (image *sandbox.Image, err error) {
	if name == "" {
		host := o.host()
		host.Log = log
		image, err = process.HostImage(ctx, host)
		err = advise(err)
	} else {
		image, err = sandbox.OpenImage(ctx, name)
	}
	if err != nil {
		return nil, err
	}
	return image, advise(driver.Load(ctx, image))
}

func advise(err error) error {
	if err != nil {
		return fmt.Errorf("%w (`sandfleet doctor` says what to do)", err)
	}
	return nil
}

// Probe says whether a tier can work on this host.
func Probe(ctx context.Context, o Options, tier schema.Tier) sandbox.Probe {
	return o.tiers()[tier].probe(ctx)
}

// ErrNoImage is wrapped by DefaultImage if no standard image is installed.
var ErrNoImage = errors.New("needs an image")

// DefaultImage returns the image of a worker that was given none.
func DefaultImage(tier schema.Tier) (string, error) {
	if tier == schema.TierProcess {
		return "", nil
	}
	store, err := vmimages.OpenStore()
	if err != nil {
		return "", err
	}
	for _, name := range []string{"data", "base"} {
		if _, err := store.Get(name); !errors.Is(err, vmimages.ErrNotInstalled) {
			return name, err
		}
	}
	return "", fmt.Errorf("the %s tier %w; build one with `sandfleet image build data`, or name one with --image", tier, ErrNoImage)
}
