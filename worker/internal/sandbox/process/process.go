// Package process is the lightest tier: a fork of a warm template, in
// namespaces of its own on the host's kernel.
package process

import (
	"context"
	"crypto/rand"
	"errors"
	"net"
	"sync"

	"github.com/sandfleet/sandfleet/schema"
	"github.com/sandfleet/sandfleet/worker/internal/cage"
	"github.com/sandfleet/sandfleet/worker/internal/guest"
	"github.com/sandfleet/sandfleet/worker/internal/sandbox"
)

// Options names the host's interpreters, for a tier with no image. An empty
// one is looked for in /usr/bin and then on PATH.
type Options struct{ Python, Bash, Node string }

type tier struct {
	host    *cage.Host
	runtime guest.Runtime
	fault   func(string) error
}

// Open starts the tier, and logs each protection that the host withholds.
func Open(ctx context.Context, config sandbox.Config, options Options) (sandbox.Tier, error) {
	t, err := open(ctx, config, options)
	if err != nil {
		return nil, err
	}
	for _, warning := range t.host.Warnings() {
		config.Log.Warn(warning)
	}
	return t, nil
}

func open(ctx context.Context, config sandbox.Config, options Options) (*tier, error) {
	inside := cage.Config{Root: config.Root, Runtime: config.Runtime, Name: rand.Text()[:12], Log: config.Log}
	if config.Root == "" {
		var err error
		if inside.Runtime, inside.Extra, err = hostRuntime(ctx, options); err != nil {
			return nil, err
		}
	}
	host, err := cage.Open(ctx, inside)
	return &tier{host: host, runtime: inside.Runtime, fault: config.Fault}, err
}

func (t *tier) Isolation() string { return "namespaces" }

func (t *tier) Preload() []string { return t.runtime.Preload }

func (t *tier) Size(schema.Limits) sandbox.Size { return sandbox.Size{} }

// Create runs the guest runner in the worker itself, outside the wall.
func (t *tier) Create(ctx context.Context, _ sandbox.Size, _ guest.Template) (sandbox.Sandbox, error) {
	box, err := t.host.New(ctx, t.fault)
	if err != nil {
		return sandbox.Sandbox{}, err
	}
	ours, theirs := net.Pipe()
	served := make(chan error, 1)
	go func() { served <- guest.NewRunner(box, t.runtime).Serve(theirs) }()
	return sandbox.Sandbox{Conn: ours, Meter: box, Destroy: sync.OnceValue(func() error {
		box.Kill()
		return errors.Join(ours.Close(), <-served, box.Destroy())
	})}, nil
}

func (t *tier) Close() error { return t.host.Close() }
