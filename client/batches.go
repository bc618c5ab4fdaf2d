package client

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/sandfleet/sandfleet/internal/wire"
	"github.com/sandfleet/sandfleet/schema"
)

// RunBatch runs many jobs in one call, and returns their results in order. An
// invalid job refuses the whole batch. Any other refusal is the Error of that
// job alone, once the retries that may help it are spent.
//
// If ctx ends first, the jobs that were queued go on, and the others never start.
func (c *Client) RunBatch(ctx context.Context, batch schema.Batch) ([]schema.BatchResult, error) {
	return c.collect(ctx, call{op: wire.OpBatch}, batch)
}

// SubmitBatch is RunBatch that returns once the jobs are durable. Each result holds an id, for Wait.
func (c *Client) SubmitBatch(ctx context.Context, batch schema.Batch) ([]schema.BatchResult, error) {
	return c.collect(ctx, call{op: wire.OpBatch, submit: true}, batch)
}

// StreamBatch is RunBatch that passes each result to emit as its job ends, with the
// job's index, on the calling goroutine. Unless it fails, each job is emitted once.
func (c *Client) StreamBatch(ctx context.Context, batch schema.Batch, emit func(int, schema.BatchResult)) error {
	return c.batch(ctx, call{op: wire.OpBatch}, batch, true, emit)
}

func (c *Client) collect(ctx context.Context, call call, batch schema.Batch) ([]schema.BatchResult, error) {
	results := make([]schema.BatchResult, len(batch.Executions))
	if err := c.batch(ctx, call, batch, false, func(i int, res schema.BatchResult) { results[i] = res }); err != nil {
		return nil, err
	}
	return results, nil
}

// batch sends a batch until each job has its answer. A later try holds only the jobs that lack one.
func (c *Client) batch(ctx context.Context, call call, batch schema.Batch, stream bool, emit func(int, schema.BatchResult)) error {
	if c.retries > 0 {
		batch.IdempotencyKey = cmp.Or(batch.IdempotencyKey, rand.Text())
	}
	call.repeatable = true // Without retries it is not repeated.
	b := &batchTries{Batch: batch, emit: emit, answered: make([]bool, len(batch.Executions))}
	for try := 0; ; try++ {
		var err error
		if call.body, err = b.encode(); err != nil {
			return err
		}
		b.last, b.hint = try >= c.retries, 0
		if stream {
			err = b.stream(ctx, c, call)
		} else {
			err = b.send(ctx, c, call)
		}
		hint, again := mayRetry(err, call)
		switch {
		case err == nil && b.hint == 0:
			return nil
		case ctx.Err() != nil:
			return ctx.Err()
		case err == nil:
		case again && !b.last:
		case b.count == 0 || stream:
			return err
		default:
			b.refuseRest(err)
			return nil
		}
		if err := pause(ctx, max(hint, b.hint), try); err != nil {
			return err
		}
	}
}

// batchTries is a batch over all of its tries.
type batchTries struct {
	schema.Batch
	emit     func(int, schema.BatchResult)
	answered []bool
	count    int
	// sent has the indices of the jobs in this try, and last is true if none follows it.
	sent []int
	last bool
	// hint is set if some job is to be sent again, to how long that should wait.
	hint time.Duration
}

func (b *batchTries) encode() ([]byte, error) {
	body := schema.Batch{Executions: make([]schema.Request, 0, len(b.Executions)-b.count), Concurrency: b.Concurrency}
	if b.sent = b.sent[:0]; b.count == 0 {
		body.IdempotencyKey = b.IdempotencyKey
	}
	if err := checkUTF8("idempotency_key", "use text", b.IdempotencyKey); err != nil {
		return nil, err
	}
	for i, req := range b.Executions {
		if b.answered[i] {
			continue
		}
		if b.count > 0 {
			req.IdempotencyKey = b.Key(i)
		}
		if err := fitForJSON(&req); err != nil {
			return nil, schema.InBatch(i, err)
		}
		b.sent, body.Executions = append(b.sent, i), append(body.Executions, req)
	}
	return wire.Marshal(body)
}

// answer takes what the fleet said of the job at a place in this try.
func (b *batchTries) answer(place int, res schema.BatchResult) {
	i := b.sent[place]
	if b.answered[i] {
		return
	}
	if res.Error != nil {
		if code := res.Error.Code; !b.last && (code == schema.CodeQueueFull || code == schema.CodeUnavailable) {
			b.hint = time.Second
			return
		}
		was, is := fmt.Sprintf("executions[%d]", place), fmt.Sprintf("executions[%d]", i)
		res.Error.Field, res.Error.Message = strings.Replace(res.Error.Field, was, is, 1), strings.Replace(res.Error.Message, was, is, 1)
	}
	b.answered[i] = true
	b.count++
	b.emit(i, res)
}

// refuseRest keeps the failure of a later try from hiding the results of earlier ones.
func (b *batchTries) refuseRest(err error) {
	refusal, ok := errors.AsType[*schema.Error](err)
	if !ok {
		refusal = schema.Errorf(schema.CodeUnavailable, "%v", err)
	}
	for i, answered := range b.answered {
		if !answered {
			b.emit(i, schema.BatchResult{Error: refusal})
		}
	}
}

func (b *batchTries) send(ctx context.Context, c *Client, call call) error {
	data, err := c.transport.do(ctx, call)
	if err != nil {
		return err
	}
	results, err := b.decode(data)
	for place, res := range results {
		b.answer(place, res)
	}
	return err
}

func (b *batchTries) decode(data []byte) ([]schema.BatchResult, error) {
	var answer wire.Results[schema.BatchResult]
	if err := json.Unmarshal(data, &answer); err != nil || len(answer.Results) != len(b.sent) {
		return nil, errors.Join(errors.New("the answer is not a Sandfleet fleet's; check the URL"), err)
	}
	return answer.Results, nil
}

// stream takes results from events. Over NATS, one that was too large for its event, or lost, is asked for by its id.
func (b *batchTries) stream(ctx context.Context, c *Client, call call) error {
	heard, left := make([]bool, len(b.sent)), len(b.sent)
	call.emit = func(e schema.Event) {
		if e.Index == nil || *e.Index < 0 || *e.Index >= len(heard) || heard[*e.Index] {
			return
		}
		res := schema.BatchResult{Result: schema.Result{ID: e.ID}, Error: e.Error}
		if e.Result != nil {
			res.Result = *e.Result
		}
		if res.SizeBytes > 0 {
			var err error
			if res.Result, err = c.Result(ctx, res.ID); err != nil {
				return
			}
		}
		heard[*e.Index], left = true, left-1
		b.answer(*e.Index, res)
	}
	data, err := c.transport.do(ctx, call)
	switch {
	case left == 0 && len(heard) > 0:
		return nil
	case err != nil || left == 0:
		return err
	case data == nil:
		return &linkError{err: errors.New("the stream ended before the last result")}
	}
	receipts, err := b.decode(data)
	for place, res := range receipts {
		if heard[place] {
			continue
		}
		if res.Error == nil {
			if res.Result, err = c.Result(ctx, res.ID); err != nil {
				return err
			}
		}
		b.answer(place, res)
	}
	return err
}
