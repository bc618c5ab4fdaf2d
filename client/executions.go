package client

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"slices"
	"time"
	"unicode/utf8"

	"github.com/sandfleet/sandfleet/internal/wire"
	"github.com/sandfleet/sandfleet/schema"
)

// Run runs a program and returns its result. If ctx ends first, the job goes on.
func (c *Client) Run(ctx context.Context, req schema.Request) (schema.Result, error) {
	return c.enqueue(ctx, call{op: wire.OpExec}, req)
}

// RunJSON is Run for a request and a result in JSON. It sends the request as
// it is, and repeats it only if it surely did not run.
func (c *Client) RunJSON(ctx context.Context, request json.RawMessage) (json.RawMessage, error) {
	return c.do(ctx, call{op: wire.OpExec, body: request})
}

// Submit returns once the job is durable. The result holds its id, for Wait.
func (c *Client) Submit(ctx context.Context, req schema.Request) (schema.Result, error) {
	return c.enqueue(ctx, call{op: wire.OpSubmit}, req)
}

// Stream is Run that also passes stdout, stderr and output events to emit as
// they happen, on the calling goroutine. Events stop if the connection breaks;
// the result holds the output all the same.
//
// If ctx ends first, Stream cancels the job, and returns the context's error
// along with the job's result if the fleet gives it within a few seconds.
func (c *Client) Stream(ctx context.Context, req schema.Request, emit func(schema.Event)) (schema.Result, error) {
	if err := ctx.Err(); err != nil {
		return schema.Result{}, err
	}
	req.IdempotencyKey = cmp.Or(req.IdempotencyKey, rand.Text())
	var id string
	res, err := c.enqueue(ctx, call{op: wire.OpExec, emit: func(e schema.Event) {
		if id = e.ID; emit != nil {
			emit(e)
		}
	}}, req)
	if err == nil || ctx.Err() == nil {
		return res, err
	}
	grace, stop := context.WithTimeout(context.WithoutCancel(ctx), 10*time.Second)
	defer stop()
	if id == "" { // The job was silent, but its key leads to its id.
		res, _ = c.Submit(grace, req)
		id = res.ID
	}
	if id != "" {
		res, _ = c.Cancel(grace, id)
	}
	return res, ctx.Err()
}

// Result returns an execution's result, or its status if it has not ended.
func (c *Client) Result(ctx context.Context, id string) (schema.Result, error) {
	return ask[schema.Result](ctx, c, call{op: wire.OpResult, id: id, repeatable: true})
}

// Wait returns an execution's result once it has ended.
func (c *Client) Wait(ctx context.Context, id string) (schema.Result, error) {
	return ask[schema.Result](ctx, c, call{op: wire.OpResult, id: id, wait: true, repeatable: true})
}

// Cancel ends a job or a cell and returns its result, whose status is another
// than canceled if it ended first.
func (c *Client) Cancel(ctx context.Context, id string) (schema.Result, error) {
	return ask[schema.Result](ctx, c, call{op: wire.OpCancel, id: id, repeatable: true})
}

func (c *Client) enqueue(ctx context.Context, call call, req schema.Request) (schema.Result, error) {
	if req.IdempotencyKey == "" && c.retries > 0 {
		req.IdempotencyKey = rand.Text()
	}
	return c.send(ctx, call, req)
}

func (c *Client) send(ctx context.Context, call call, req schema.Request) (_ schema.Result, err error) {
	if call.body, err = encodeRequest(req); err != nil {
		return schema.Result{}, err
	}
	call.repeatable = req.IdempotencyKey != ""
	return ask[schema.Result](ctx, c, call)
}

func encodeRequest(req schema.Request) ([]byte, error) {
	if err := fitForJSON(&req); err != nil {
		return nil, err
	}
	return wire.Marshal(req)
}

// fitForJSON keeps JSON from turning invalid UTF-8 into U+FFFD unnoticed:
// such text goes as bytes where a request has room for those, and is refused elsewhere.
func fitForJSON(req *schema.Request) (err error) {
	check := func(field string, texts ...string) {
		if err == nil {
			err = checkUTF8(field, "pass other bytes through stdin or a file", texts...)
		}
	}
	check("code", req.Code)
	check("idempotency_key", req.IdempotencyKey)
	check("command", req.Command...)
	check("cwd", req.Cwd)
	check("args", req.Args...)
	check("collect", req.Collect...)
	for name, value := range req.Env {
		check("env", name, value)
	}
	for key, value := range req.Labels {
		check("labels", key, value)
	}
	keepBytes(&req.Stdin, &req.StdinBytes)
	req.Files, req.Cases = slices.Clone(req.Files), slices.Clone(req.Cases)
	for i, f := range req.Files {
		keepBytes(&req.Files[i].Text, &req.Files[i].Bytes)
		check("files", f.Path)
	}
	for i, c := range req.Cases {
		keepBytes(&req.Cases[i].Stdin, &req.Cases[i].StdinBytes)
		check("cases", c.Args...)
	}
	return err
}

func checkUTF8(field, fix string, texts ...string) error {
	if slices.ContainsFunc(texts, func(text string) bool { return !utf8.ValidString(text) }) {
		return wire.Invalid(field, "%s is not valid UTF-8; %s", field, fix)
	}
	return nil
}

func keepBytes(text *string, raw *[]byte) {
	if len(*raw) == 0 && !utf8.ValidString(*text) {
		*text, *raw = "", []byte(*text)
	}
}
