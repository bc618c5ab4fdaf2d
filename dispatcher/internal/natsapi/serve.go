// Package natsapi is the NATS door: the subjects under sandfleet.api.
//
// It answers as a micro service does, but does not use that package, which
// runs one handler at a time for each endpoint.
package natsapi

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/nats-io/nats.go"

	"github.com/sandfleet/sandfleet/dispatcher/internal/door"
	"github.com/sandfleet/sandfleet/internal/budget"
	"github.com/sandfleet/sandfleet/internal/wire"
)

const (
	queueGroup = "dispatchers"
	// A caller who vanishes leaves no sign on NATS, so each tenant's open calls
	// and transfers are bounded on each dispatcher.
	maxCalls     = 50_000
	maxTransfers = 64
)

type server struct {
	nc     *nats.Conn
	gate   door.Gate
	log    hclog.Logger
	memory *budget.Budget
	// maxStall is how long a transfer waits for its next slice.
	maxStall time.Duration

	calls, transfers quota
	// open maps a reply subject to the *call that will answer it.
	open    sync.Map
	running sync.WaitGroup
}

// Serve answers calls on nc, each in a goroutine of its own, sharing them with
// every other dispatcher. stop takes no more calls and waits for those in hand;
// once its context ends, they are answered as unavailable.
func Serve(nc *nats.Conn, gate door.Gate, memory *budget.Budget, log hclog.Logger) (stop func(context.Context) error, err error) {
	return (&server{nc: nc, gate: gate, memory: memory, log: log, maxStall: 20 * time.Second}).start()
}

func (s *server) start() (func(context.Context) error, error) {
	// One channel for all subscriptions keeps a call ahead of its abandonment.
	inbox := make(chan *nats.Msg, 1<<16)
	var subs []*nats.Subscription
	unsubscribe := func() {
		for _, sub := range subs {
			_ = sub.Unsubscribe()
		}
	}
	groups := map[wire.Op]string{"*": queueGroup, wire.OpAbandon: ""}
	for op := range handlers {
		if kind, _, nested := strings.Cut(string(op), "."); nested {
			groups[wire.Op(kind+".*")] = queueGroup
		}
	}
	for op, group := range groups {
		sub, err := s.nc.ChanQueueSubscribe(op.Subject("*"), group, inbox)
		if err != nil {
			unsubscribe()
			return nil, fmt.Errorf("subscribe to %s: %w", op.Subject("*"), err)
		}
		subs = append(subs, sub)
	}
	s.flush()

	ctx, cancel := context.WithCancelCause(context.Background())
	closing := make(chan struct{})
	s.running.Go(func() { s.receive(ctx, inbox, closing) })
	stopReceiving := sync.OnceFunc(func() {
		for _, sub := range subs {
			_ = sub.Drain() // Unlike Unsubscribe, it keeps the calls that are on their way.
		}
		s.flush()
		close(closing)
	})
	return func(deadline context.Context) error {
		stopReceiving()
		defer cancel(nil)
		defer context.AfterFunc(deadline, func() { cancel(errors.New("it is shutting down")) })()
		s.running.Wait()
		s.flush()
		return deadline.Err()
	}, nil
}

// flush waits briefly for the server to have seen all that was sent. While the
// connection is down there is nothing to wait for.
func (s *server) flush() {
	if s.nc.IsConnected() {
		_ = s.nc.FlushTimeout(2 * time.Second)
	}
}

func (s *server) receive(ctx context.Context, inbox <-chan *nats.Msg, closing <-chan struct{}) {
	for {
		select {
		case msg := <-inbox:
			s.dispatch(ctx, msg)
		case <-closing:
			for len(inbox) > 0 {
				s.dispatch(ctx, <-inbox)
			}
			return
		}
	}
}

func (s *server) dispatch(ctx context.Context, msg *nats.Msg) {
	name, op, _ := strings.Cut(strings.TrimPrefix(msg.Subject, wire.SubjectPrefix), ".")
	if msg.Reply != "" && !s.mayAnswer(name, msg.Reply) {
		s.log.Warn("dropped a NATS call whose reply subject is not the tenant's; set the client's inbox prefix",
			"tenant", hclog.Quote(name), "prefix", hclog.Quote(wire.InboxPrefix(name)))
		return
	}
	if wire.Op(op) == wire.OpAbandon {
		if c, ok := s.open.Load(msg.Reply); ok && c.(*call).name == name {
			c.(*call).cancel()
		}
		return
	}
	c := &call{server: s, name: name, reply: msg.Reply, body: msg.Data}
	ctx, claim := s.memory.Open(wire.Traced(ctx, msg.Header), name)
	c.ctx, c.cancel = context.WithCancel(ctx)
	reply, header := msg.Reply, msg.Header // The message itself must not outlive its body.
	s.open.Store(msg.Reply, c)
	s.running.Go(func() {
		defer claim.Close()
		defer c.cancel()
		defer s.open.CompareAndDelete(reply, c)
		c.serve(wire.Op(op), header)
	})
}

// mayAnswer reports whether subject is an inbox of the tenant. NATS does not
// check a reply subject against the sender's rights, so without this a tenant
// could have the dispatcher publish anywhere.
func (s *server) mayAnswer(tenant, subject string) bool {
	first, rest, _ := strings.Cut(subject, ".")
	if first != wire.InboxPrefix(tenant) && (first != "_INBOX" || !s.gate.Keyless()) || len(subject) > 512 {
		return false
	}
	for token := range strings.SplitSeq(rest, ".") {
		if token == "" || token == "*" || token == ">" || strings.ContainsFunc(token, func(r rune) bool { return r <= ' ' }) {
			return false
		}
	}
	return true
}

// quota counts what each tenant holds.
type quota struct {
	mu   sync.Mutex
	held map[string]int
}

func (q *quota) take(tenant string, most int) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.held[tenant] >= most {
		return false
	}
	if q.held == nil {
		q.held = map[string]int{}
	}
	q.held[tenant]++
	return true
}

func (q *quota) release(tenant string) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.held[tenant]--
}
