package process

import (
	"context"
	"errors"
	"os"

	"github.com/sandfleet/sandfleet/schema"
	"github.com/sandfleet/sandfleet/worker/internal/guest"
	"github.com/sandfleet/sandfleet/worker/internal/sandbox"
)

// Probe builds a real sandbox around the host's interpreters.
func Probe(ctx context.Context, options Options) sandbox.Probe {
	t, err := open(ctx, sandbox.Config{}, options)
	if err == nil {
		defer t.Close()
		err = t.try(ctx)
	}
	if err != nil {
		return sandbox.Probe{Reason: err.Error(), Fix: fix(err)}
	}
	probe := sandbox.Probe{
		Usable: true, Reason: "a sandbox started with " + t.runtime.Languages[schema.Python], Warnings: t.host.Warnings(),
	}
	for _, language := range []schema.Language{schema.Bash, schema.JavaScript} {
		if t.runtime.Languages[language] == "" {
			probe.Warnings = append(probe.Warnings, "the host has no interpreter for "+string(language)+"; install one, or use an image")
		}
	}
	return probe
}

func (t *tier) try(ctx context.Context) error {
	box, err := t.Create(ctx, sandbox.Size{}, guest.Plain)
	if err != nil {
		return err
	}
	client, err := guest.NewClient(box.Conn)
	if err == nil {
		defer client.Close()
		err = client.Prepare(ctx, guest.Plain)
	}
	return errors.Join(err, box.Destroy())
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
