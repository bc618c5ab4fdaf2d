package process

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/hashicorp/go-hclog"

	"github.com/sandfleet/sandfleet/schema"
	"github.com/sandfleet/sandfleet/worker/internal/agentclient"
	"github.com/sandfleet/sandfleet/worker/internal/criu"
	"github.com/sandfleet/sandfleet/worker/internal/disk"
	"github.com/sandfleet/sandfleet/worker/internal/forkserver"
	"github.com/sandfleet/sandfleet/worker/internal/sandbox"
)

// Probe builds real sandboxes around the host's interpreters, without a disk and with one.
func Probe(ctx context.Context, options Options) sandbox.Probe {
	probe, err := probe(ctx, options)
	if err != nil {
		return sandbox.Probe{Reason: err.Error(), Fix: fix(err)}
	}
	return probe
}

func probe(ctx context.Context, options Options) (probe sandbox.Probe, err error) {
	image, err := HostImage(ctx, options)
	if err != nil {
		return probe, err
	}
	dir, err := os.MkdirTemp("", "sandfleet-probe-")
	if err != nil {
		return probe, err
	}
	defer os.RemoveAll(dir)
	d, err := open(sandbox.Config{Dir: dir, Log: hclog.NewNullLogger()})
	if err != nil {
		return probe, err
	}
	defer d.Close()
	if err := d.try(ctx, sandbox.Spec{Image: image, Template: forkserver.Plain}); err != nil {
		return probe, err
	}
	probe = sandbox.Probe{Usable: true, Reason: "a sandbox started with " + image.Runtime.Languages[schema.Python], Warnings: d.Warnings()}
	if err := d.try(ctx, sandbox.Spec{Image: image, Template: forkserver.Plain, Disk: true, Size: sandbox.Size{DiskMB: 16}}); err != nil {
		probe.Warnings = append(probe.Warnings, fmt.Sprintf("sessions, and jobs with a disk, cannot start: %v", err))
	}
	if d.Capabilities().Owners {
		probe.Warnings = append(probe.Warnings, disk.Warnings()...)
	}
	if _, err := d.Memory(ctx); err != nil {
		probe.Warnings = append(probe.Warnings, sandbox.FilesOnly(err))
	}
	probe.Warnings = append(probe.Warnings, criu.Warnings()...)
	for _, language := range []schema.Language{schema.Bash, schema.JavaScript} {
		if !image.Runtime.Has(language) {
			probe.Warnings = append(probe.Warnings, "the host has no interpreter for "+string(language)+"; install one, or use an image")
		}
	}
	return probe, nil
}

func (d driver) try(ctx context.Context, spec sandbox.Spec) error {
	made, err := d.Create(ctx, spec)
	if err != nil {
		return err
	}
	client, err := agentclient.Connect(ctx, made.Dial)
	if err == nil {
		err = client.Prepare(ctx, spec.Template)
		client.Close()
	}
	return errors.Join(err, made.Destroy())
}

func fix(err error) string {
	switch {
	case errors.Is(err, errInterpreter):
		return "install Python 3.9 or later, name one with --python, or use an image"
	case os.Geteuid() == 0:
		return "use Linux 5.12 or later; inside a container, run it with --privileged"
	}
	return "run as root, or allow user namespaces: sysctl user.max_user_namespaces=15000, " +
		"and on Ubuntu kernel.apparmor_restrict_unprivileged_userns=0"
}
