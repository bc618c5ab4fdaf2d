package queue

import (
	"context"
	"io"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/sandfleet/sandfleet/schema"
)

// CallHandler serves one call. What it returns ends the output. Writing blocks
// while the caller is a slice behind.
type CallHandler func(ctx context.Context, preface Preface, input io.Reader, output io.Writer) []byte

// Line takes the calls to one of an instance's tiers.
type Line struct {
	sub  *nats.Subscription
	open sync.Map // a call's id to its *served
	// turning counts the turns that await their answers.
	turning atomic.Int64
}

// Serve serves the calls to an instance's tier, each in a goroutine.
func (calls Calls) Serve(tier schema.Tier, instance string, handle CallHandler) (l *Line, err error) {
	l = &Line{}
	l.sub, err = subscribe(calls.peers.Conn, subject("calls", tier, instance), func(msg *nats.Msg, t turn) {
		known, ok := l.open.Load(t.Call)
		c, _ := known.(*served)
		switch {
		case !ok && t.N == 0 && !t.Drop && !t.Interrupt:
			c = newServed(calls.peers.Conn, t, func() { l.open.Delete(t.Call) })
			l.open.Store(t.Call, c)
			c.start(handle, t, msg.Data)
		case !ok:
			calls.peers.answer(tier, msg, pack(turnAnswer{Unknown: true}, nil))
			return
		case t.Interrupt:
			c.interrupt()
			return
		case t.Drop:
			c.drop()
			return
		}
		if c.heard(); t.N < 0 {
			return
		}
		l.turning.Add(1)
		go func() {
			defer l.turning.Add(-1)
			calls.peers.answer(tier, msg, c.takeTurn(t, msg.Data))
		}()
	})
	return l, err
}

// Close gives callers a moment to fetch their answers. A later call is then
// either answered or finds nobody, so its caller knows whether it ran.
func (l *Line) Close() {
	await := func(done func() bool) {
		for limit := time.Now().Add(Heartbeat); !done() && time.Now().Before(limit); {
			time.Sleep(time.Millisecond)
		}
	}
	await(l.quiet)
	if l.sub.Drain() == nil {
		await(func() bool { return !l.sub.IsValid() && l.turning.Load() == 0 })
	}
}

func (l *Line) quiet() bool {
	for _, c := range l.open.Range {
		if !c.(*served).over() {
			return false
		}
	}
	return true
}
