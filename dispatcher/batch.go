package dispatcher

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	"go.opentelemetry.io/otel/trace"

	"github.com/sandfleet/sandfleet/dispatcher/internal/door"
	"github.com/sandfleet/sandfleet/internal/budget"
	"github.com/sandfleet/sandfleet/internal/queue"
	"github.com/sandfleet/sandfleet/internal/telemetry"
	"github.com/sandfleet/sandfleet/internal/wire"
	"github.com/sandfleet/sandfleet/schema"
)

// batch is one call's jobs. Some goroutines queue them (batch_admit.go), two learn
// of their ends (batch_wait.go), and the caller's answers for them. None has one of its own.
type batch struct {
	tenant
	door.Batch
	ctx     context.Context
	began   time.Time
	members []member
	// ended gets the index of each member, once.
	ended chan int
	// stored gets the wake-ups of all members.
	stored chan *nats.Msg
	// places holds one token for each member in hand, if the batch has a Concurrency.
	places chan struct{}
	room   batchRoom

	mu sync.Mutex
	// watched holds members by their ids.
	watched map[string]*member
	// underWay counts the accepted members that have yet to end.
	underWay int
	// held is the size of the results that wait in memory for their turn, on holding.
	held    int64
	holding *budget.Claim
}

// member is one job of a batch. While it is watched, the batch's lock guards it.
type member struct {
	index int
	// twins are later members with the same key and body.
	twins []int
	span  trace.Span
	// execution has its result's record only if size is set. Otherwise that is read when its turn comes.
	execution
	size  int64
	watch *queue.Watch
	// due is when its record is to be read, and unannounced is set if that had a result and no wake-up yet.
	due         time.Time
	unannounced bool
	// status is the answer to a caller that does not wait.
	status *schema.Result
	err    error

	twin, accepted, fresh, heard, over bool
}

func (t tenant) Batch(ctx context.Context, asked door.Batch, answer func(door.Member) error) (err error) {
	ctx, span := telemetry.Span(ctx, "batch", trace.WithSpanKind(trace.SpanKindServer))
	defer func() { telemetry.End(span, err) }()
	if err = asked.Validate(); err == nil && !asked.Wait && asked.Concurrency > 0 {
		err = wire.Invalid("concurrency", "concurrency needs a caller that waits; remove it, or wait=false")
	}
	if err != nil {
		return t.d.refuse(ctx, err)
	}
	n := len(asked.Executions)
	telemetry.Label(span, "tenant", t.Name(), "jobs", strconv.Itoa(n))
	ctx, stop := context.WithCancel(ctx)
	b := &batch{
		tenant: t, Batch: asked, ctx: ctx, began: time.Now(), members: make([]member, n), ended: make(chan int, n),
		stored: make(chan *nats.Msg, min(4*n, wakeUps)), watched: map[string]*member{}, holding: budget.Of(ctx).Sibling(),
	}
	defer b.holding.Close()
	if b.room.freed = make(chan struct{}, 1); asked.Concurrency > 0 {
		b.places = make(chan struct{}, asked.Concurrency)
	}
	var working sync.WaitGroup
	defer working.Wait()
	defer stop()
	working.Go(func() {
		b.admitAll()
		<-ctx.Done()
		b.giveUp()
	})
	if asked.Wait {
		working.Go(b.listen)
		working.Go(b.sweep)
	}
	return b.answerAll(answer)
}

// end makes a member's answer final. The lock must be held.
func (b *batch) end(m *member, err error) {
	if m.over {
		return
	}
	b.unwatch(m)
	if m.over, m.err, m.job = true, err, nil; m.accepted {
		b.underWay--
		b.room.signal()
	}
	if m.span != nil {
		telemetry.End(m.span, err)
		b.returnPlace()
	}
	b.ended <- m.index
	for _, i := range m.twins {
		twin := &b.members[i]
		twin.ref, twin.accepted, twin.status, twin.err, twin.over = m.ref, m.accepted, m.status, err, true
		b.ended <- i
	}
}

// giveUp ends the members that are left when the call does. Accepted jobs go on.
func (b *batch) giveUp() {
	b.mu.Lock()
	defer b.mu.Unlock()
	for i := range b.members {
		b.end(&b.members[i], b.ctx.Err()) // A twin has ended with its first.
	}
}

func (b *batch) answerAll(answer func(door.Member) error) error {
	ready, next := make([]bool, len(b.members)), 0
	for range b.members {
		i := <-b.ended
		if !b.InOrder {
			if err := answer(b.answerFor(i)); err != nil {
				return err
			}
			continue
		}
		for ready[i] = true; next < len(ready) && ready[next]; next++ {
			if err := answer(b.answerFor(next)); err != nil {
				return err
			}
		}
	}
	return nil
}

// answerFor makes the answer for a member that has ended, and lets go of its result.
func (b *batch) answerFor(i int) door.Member {
	m := &b.members[i]
	var result door.Result
	err := m.err
	switch {
	case err != nil:
	case m.status != nil:
		result.Result = *m.status
	case m.size > 0:
		result, err = b.d.reply(b.within(m), m.execution)
		b.mu.Lock()
		b.release(m)
		b.mu.Unlock()
	default:
		result, err = b.result(b.within(m), m.ref.ID, false)
	}
	if err == nil {
		if m.fresh {
			b.d.meters.timed(result.Result)
		}
		return door.Member{Index: i, Result: result}
	}
	if b.Wait { // Submit has counted its own.
		err = b.d.refuse(b.ctx, err)
	}
	if b.ctx.Err() != nil && errors.Is(err, b.ctx.Err()) {
		err = context.Cause(b.ctx)
	}
	failed, refusal, place := door.Member{Index: i}, *wire.Refusal(err), fmt.Sprintf("executions[%d]", i)
	refusal.Message = place + ": " + refusal.Message
	if refusal.Field != "" {
		refusal.Field = "." + refusal.Field
	}
	if refusal.Field = place + refusal.Field; m.accepted {
		failed.Result.ID = m.ref.ID
		refusal.Message += " (the job was accepted, and its id is " + m.ref.ID + ")"
	}
	failed.Err = &refusal
	return failed
}

// within returns the batch's context, in a member's span if that is recorded.
func (b *batch) within(m *member) context.Context {
	if m.span == nil || !m.span.SpanContext().IsValid() {
		return b.ctx
	}
	return trace.ContextWithSpan(b.ctx, m.span)
}
