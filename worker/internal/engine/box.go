package engine

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"sync/atomic"

	"github.com/sandfleet/sandfleet/worker/internal/agentclient"
	"github.com/sandfleet/sandfleet/worker/internal/cpu"
	"github.com/sandfleet/sandfleet/worker/internal/meter"
	"github.com/sandfleet/sandfleet/worker/internal/sandbox"
)

// box is a sandbox whose agent has answered, with an interpreter waiting in it.
type box struct {
	spec    sandbox.Spec
	sandbox sandbox.Sandbox
	agent   *agentclient.Client
	meter   meter.Meter
	place   cpu.Place
	// ahead holds the counters that meterAhead read, until the first program.
	ahead *meter.Counters
	// share is nil until it serves a job or a session.
	share atomic.Pointer[cpu.Share]
	// env holds the variables of its network, if it has one.
	env     map[string]string
	changes changes
	// connections are those from outside to its servers.
	connections connections
}

func newBox(ctx context.Context, driver sandbox.Driver, spec sandbox.Spec) (*box, error) {
	made, err := driver.Create(ctx, spec)
	if err != nil {
		return nil, fmt.Errorf("create a sandbox: %w", err)
	}
	b, err := warmBox(ctx, made, spec)
	if err != nil || !driver.Capabilities().FarMeter || spec.Disk || spec.Standby.Language != "" {
		return b, err
	}
	if err := b.meterAhead(ctx); err != nil {
		return nil, errors.Join(err, b.destroy())
	}
	return b, nil
}

// openBox takes over a sandbox, and destroys it if it fails.
func openBox(ctx context.Context, made sandbox.Sandbox, spec sandbox.Spec) (*box, error) {
	client, err := agentclient.Connect(ctx, made.Dial)
	if err != nil {
		return nil, errors.Join(err, made.Destroy())
	}
	b := &box{spec: spec, sandbox: made, agent: client, meter: made.Meter(), place: made.Place()}
	if guard, ok := b.meter.(meter.Guard); ok {
		guard.OnFailure(func() { _ = b.destroy() }) // its owner destroys it too, and gets the same error
	}
	return b, nil
}

// warmBox is openBox, and has an interpreter wait.
func warmBox(ctx context.Context, made sandbox.Sandbox, spec sandbox.Spec) (*box, error) {
	b, err := openBox(ctx, made, spec)
	if err != nil {
		return nil, err
	}
	if err := b.agent.Prepare(ctx, spec.Template); err != nil {
		return nil, errors.Join(fmt.Errorf("warm a sandbox: %w", err), b.destroy())
	}
	return b, nil
}

func (b *box) destroy() error {
	b.share.Load().Release()
	b.agent.Close()
	b.connections.closeAll()
	return b.sandbox.Destroy()
}

// failure says why the host has given up on the sandbox, if it has. Nothing that came out of it just before can be believed.
func (b *box) failure() error {
	if guard, ok := b.meter.(meter.Guard); ok {
		return guard.Failure()
	}
	return nil
}

func (b *box) alive() bool {
	select {
	case <-b.agent.Done():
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
	if network.Inside != nil {
		network.Inside(b.agent.Dial)
	}
	if b.env, err = b.agent.Proxy(ctx, network.CA, network.Serve); err != nil {
		return fmt.Errorf("connect the network: %w", err)
	}
	if !network.ListsLoopback {
		b.env = merge(b.env, map[string]string{"no_proxy": loopback, "NO_PROXY": loopback})
	}
	b.env = merge(b.env, network.Env)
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
