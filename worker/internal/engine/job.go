// Package engine turns requests into results on any tier. It keeps warm
// sandboxes, enforces limits from outside them and decides each verdict.
package engine

import (
	"context"
	"net"
	"time"

	"github.com/sandfleet/sandfleet/schema"
)

// Job is one run of a valid request.
type Job struct {
	Request schema.Request
	// Emit, if set, gets stdout, stderr and output events as they happen, from
	// one goroutine at a time, unnumbered. It must not block.
	Emit func(schema.Event)
	// Network is nil for a sandbox with no egress.
	Network *Network
	// AllowRoot is the operator's consent to user: root and sudo.
	AllowRoot bool
	// From, if set, is the snapshot whose files the job starts with.
	From *Origin
	// Starting, if set, is called once the job has a sandbox and before any of
	// it runs. An error from it ends the attempt, and Run returns that error.
	Starting func() error
	// Metered, if set, is then given a function that reads the sandbox's CPU
	// time. Any goroutine may call that until Run returns.
	Metered func(cpu func(context.Context) (time.Duration, error))
}

// Network connects a sandbox to an egress proxy.
type Network struct {
	// Serve handles one connection that a program made to its proxy, and closes it.
	Serve func(net.Conn)
	// CA is a PEM certificate that the sandbox also trusts. It may be empty.
	CA []byte
	// ListsLoopback is set if the profile names localhost or a loopback address.
	// Programs then ask the proxy for those, and not the sandbox's own loopback.
	ListsLoopback bool
	// Env holds the profile's variables. A request's own win.
	Env map[string]string
	// Inside, if set, is given the way to the sandbox's own loopback before any
	// program runs there. An address is a loopback IP address and a port.
	Inside func(dial func(ctx context.Context, address string) (net.Conn, error))
}
