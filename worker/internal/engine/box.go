package engine

import (
	"context"
	"errors"
	"fmt"
	"maps"

	"github.com/sandfleet/sandfleet/worker/internal/guest"
	"github.com/sandfleet/sandfleet/worker/internal/sandbox"
)

// kind is what a warm sandbox must have in common with the job that takes it.
type kind struct {
	size     sandbox.Size
	template guest.Template
}

// box is a sandbox with an interpreter waiting in it.
type box struct {
	kind    kind
	guest   *guest.Client
	meter   guest.Meter
	destroy func() error
	// env points programs at the proxy, if there is one.
	env map[string]string
}

func newBox(ctx context.Context, tier sandbox.Tier, k kind) (*box, error) {
	made, err := tier.Create(ctx, k.size, k.template)
	if err != nil {
		return nil, fmt.Errorf("create a sandbox: %w", err)
	}
	client, err := guest.NewClient(made.Conn)
	if err != nil {
		return nil, errors.Join(err, made.Destroy())
	}
	b := &box{kind: k, guest: client, meter: made.Meter, destroy: func() error {
		defer client.Close()
		return made.Destroy()
	}}
	if b.meter == nil {
		b.meter = client
	}
	if err := client.Prepare(ctx, k.template); err != nil {
		return nil, errors.Join(fmt.Errorf("warm a sandbox: %w", err), b.destroy())
	}
	return b, nil
}

func (b *box) alive() bool {
	select {
	case <-b.guest.Done():
		return false
	default:
		return true
	}
}

// connect gives the sandbox its way out, if it has one.
func (b *box) connect(ctx context.Context, network *Network) (err error) {
	if network == nil {
		return nil
	}
	if b.env, err = b.guest.Proxy(ctx, network.CA, network.Serve); err != nil {
		return fmt.Errorf("connect the network: %w", err)
	}
	if !network.ListsLoopback {
		b.env = merge(b.env, map[string]string{"no_proxy": loopback, "NO_PROXY": loopback})
	}
	return nil
}

const loopback = "localhost,127.0.0.1,::1"

// merge returns the variables of both, with over's winning.
func merge(under, over map[string]string) map[string]string {
	if len(under) == 0 {
		return over
	}
	both := maps.Clone(under)
	maps.Copy(both, over)
	return both
}
