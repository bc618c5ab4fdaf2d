package httpapi

import (
	"cmp"
	"context"
	"net/http"

	"github.com/sandfleet/sandfleet/dispatcher/internal/door"
	"github.com/sandfleet/sandfleet/dispatcher/internal/door/doorhttp"
	"github.com/sandfleet/sandfleet/internal/wire"
	"github.com/sandfleet/sandfleet/schema"
)

func runBatch(c *call) error {
	batch, err := readBatch(c)
	if err != nil {
		return err
	}
	// What has ended is still sent when the dispatcher stops.
	ctx := context.WithoutCancel(c.ctx())
	if !batch.InOrder {
		s := c.openStream(ctx)
		defer s.close()
		return s.end(c.tenant.Batch(c.ctx(), batch, s.member))
	}
	results := door.ResultsWriter{W: c.w}
	begin := func() {
		if results.Begun() {
			return
		}
		if doorhttp.SetContent(c.w, "application/json", 0); !batch.Wait {
			c.w.WriteHeader(http.StatusAccepted)
		}
	}
	err = c.tenant.Batch(c.ctx(), batch, func(m door.Member) error {
		begin()
		return results.Add(ctx, m)
	})
	switch {
	case err == nil:
		begin()
		_ = results.Close() // It fails only for a caller who is gone.
	case results.Begun():
		panic(http.ErrAbortHandler) // Only a broken connection can say that the answer is not whole.
	}
	return err
}

func readBatch(c *call) (door.Batch, error) {
	batch := door.Batch{Wait: c.wait == nil || *c.wait}
	batch.InOrder = !batch.Wait || !c.wantsEvents()
	if err := c.expectJobs(); err != nil {
		return batch, err
	}
	body, err := doorhttp.ReadBody(c.r)
	if err == nil {
		batch.BodyBytes, err = door.DecodeBatch(c.ctx(), body, &batch.Batch)
	}
	if wire.HasCode(err, schema.CodeTooLarge) {
		err = schema.Errorf(schema.CodeTooLarge, "the body is over %d MiB; split its jobs over several batches", schema.MaxBodyBytes>>20)
	}
	key := c.r.Header.Get("Idempotency-Key")
	if batch.IdempotencyKey = cmp.Or(batch.IdempotencyKey, key); err == nil && key != "" && key != batch.IdempotencyKey {
		err = wire.Invalid("idempotency_key", "idempotency_key differs from the header Idempotency-Key; keep one of them")
	}
	return batch, err
}

// member sends the event of one job of a batch, and fails once the caller is gone.
func (s *eventStream) member(m door.Member) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	e := m.Event(&s.events)
	if m.Result.Large != nil {
		s.sendLarge(e, m.Result.Large)
	} else if err := s.send(e); err != nil {
		return err
	}
	if s.closed {
		return http.ErrAbortHandler
	}
	return nil
}

// end ends a batch's stream, or returns a refusal that came before the first event.
func (s *eventStream) end(err error) error {
	if err != nil {
		return s.finish(nil, err)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.begin()
	return nil
}
