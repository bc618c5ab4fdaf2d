package natsapi

import (
	"context"
	"encoding/json"
	"io"

	"github.com/sandfleet/sandfleet/dispatcher/internal/door"
	"github.com/sandfleet/sandfleet/internal/wire"
	"github.com/sandfleet/sandfleet/schema"
)

func runBatch(c *call) (any, error) {
	var body struct {
		schema.Batch
		Wait *bool `json:"wait,omitempty"`
	}
	size, err := door.DecodeBatch(c.ctx, c.body, &body)
	if c.body = nil; err != nil {
		return nil, err
	}
	batch := door.Batch{Batch: body.Batch, Wait: body.Wait == nil || *body.Wait, BodyBytes: size}
	if batch.InOrder = !batch.Wait || c.stream == ""; !batch.InOrder {
		return c.streamBatch(batch)
	}
	return c.downloadResults(func(results *door.ResultsWriter) error {
		ctx := context.WithoutCancel(c.ctx)
		return c.tenant.Batch(c.ctx, batch, func(m door.Member) error { return results.Add(ctx, m) })
	})
}

func (c *call) downloadResults(add func(*door.ResultsWriter) error) (any, error) {
	return c.download(func(w io.Writer) error {
		results := door.ResultsWriter{W: w}
		err := add(&results)
		switch {
		case err == nil:
			return results.Close()
		case results.Begun() && wire.HasCode(err, schema.CodeQueueFull): // That code would say that nothing ran.
			return schema.Errorf(schema.CodeUnavailable, "the batch was begun, but its answer cannot be sent: %v", err)
		}
		return err
	})
}

// streamBatch publishes each result as it comes. Nothing says that an event arrived,
// so the reply lists the ids by which to ask for any that did not.
func (c *call) streamBatch(batch door.Batch) (any, error) {
	type receipt struct {
		ID    string        `json:"id,omitempty"`
		Error *schema.Error `json:"error,omitempty"`
	}
	receipts := make([]receipt, len(batch.Executions))
	err := c.tenant.Batch(c.ctx, batch, func(m door.Member) error {
		receipts[m.Index] = receipt{m.Result.ID, m.Err}
		e := m.Event(&c.events)
		if m.Err == nil {
			msg, err := c.encode(m.Result)
			if err != nil {
				return nil //nolint:nilerr // It shows as a gap, and has its receipt.
			}
			e.Result = json.RawMessage(msg.Data)
		}
		c.publishEvent(e)
		return nil
	})
	if err != nil {
		return nil, err
	}
	return c.downloadJSON(wire.Results[receipt]{Results: receipts})
}
