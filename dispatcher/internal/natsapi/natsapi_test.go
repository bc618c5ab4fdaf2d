package natsapi

import (
	"context"
	"encoding/json"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/hashicorp/go-hclog"
	natsd "github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/micro"
	"go.opentelemetry.io/otel/trace"

	"github.com/sandfleet/sandfleet/dispatcher/internal/door/doortest"
	"github.com/sandfleet/sandfleet/internal/budget"
	"github.com/sandfleet/sandfleet/internal/wire"
	"github.com/sandfleet/sandfleet/schema"
)

const deadline = time.Minute

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// caller is the tenant "acme" on a server that has one door.
type caller struct {
	*nats.Conn
	door *server
	stop func(context.Context) error
}

func serve(t *testing.T, gate doortest.Gate, maxStall time.Duration) caller {
	ns := must(natsd.NewServer(&natsd.Options{DontListen: true, NoSigs: true}))
	ns.Start()
	t.Cleanup(ns.Shutdown)
	if !ns.ReadyForConnections(deadline) {
		t.Fatal("NATS did not start")
	}
	connect := func() *nats.Conn {
		nc := must(nats.Connect("", nats.InProcessServer(ns), nats.CustomInboxPrefix("_INBOX_acme")))
		t.Cleanup(nc.Close)
		return nc
	}
	s := &server{nc: connect(), gate: gate, memory: budget.New(0, ""), log: hclog.NewNullLogger(), maxStall: maxStall}
	stop := must(s.start())
	t.Cleanup(func() { _ = stop(t.Context()) })
	return caller{connect(), s, stop}
}

func message(op wire.Op, body string, header nats.Header) *nats.Msg {
	return &nats.Msg{Subject: op.Subject("acme"), Data: []byte(body), Header: header}
}

// send publishes a call, and returns where its reply will come.
func (c caller) send(msg *nats.Msg) *nats.Subscription {
	if msg.Reply == "" {
		msg.Reply = c.NewInbox()
	}
	sub := must(c.SubscribeSync(msg.Reply))
	return must(sub, c.PublishMsg(msg))
}

func expect(t *testing.T, sub *nats.Subscription, status, says string) *nats.Msg {
	t.Helper()
	reply := must(sub.NextMsg(deadline))
	if got := reply.Header.Get(micro.ErrorCodeHeader); got != status || !strings.Contains(string(reply.Data), says) {
		t.Fatalf("got status %q and %.300s, want %q and %s", got, reply.Data, status, says)
	}
	return reply
}

func echo(ctx context.Context, req schema.Request, _ func(schema.Event)) (schema.Result, error) {
	return schema.Result{ID: req.Code, TraceID: trace.SpanContextFromContext(ctx).TraceID().String()}, nil
}

// hang emits one event, and then waits for its context.
func hang(ctx context.Context, _ schema.Request, emit func(schema.Event)) (schema.Result, error) {
	emit(schema.Event{Type: schema.EventStdout, ID: "job", Text: "begun"})
	<-ctx.Done()
	return schema.Result{ID: "job"}, ctx.Err()
}

func TestRefusalsCarryTheHTTPStatus(t *testing.T) {
	c := serve(t, doortest.Gate{OnRun: echo}, deadline)
	expect(t, c.send(message("exce", `{}`, nil)), "404", "exec")
	expect(t, c.send(message(wire.OpResult, `{}`, nil)), "400", "id is missing")
	expect(t, c.send(message(wire.OpRead, `{"id": "a", "offset": -1}`, nil)), "400", "offset is -1")
	expect(t, c.send(message(wire.OpSessionRemove, `{"id": "a", "path": "../b"}`, nil)), "400", "../b")
	expect(t, c.send(message(wire.OpUpload, `{"to": "upload"}`, nil)), "400", "session.write")
	expect(t, c.send(message(wire.OpCancel, `{"id": "panics in the stand-in"}`, nil)), "503", "internal fault")
	reply := expect(t, c.send(message(wire.OpExec, `{"cod": ""}`, nil)), "400", `"field":"cod"`)
	if got := reply.Header.Get(micro.ErrorHeader); !strings.Contains(got, "did you mean code") {
		t.Errorf("the error header is %q", got)
	}
}

func TestOnlyTheTenantsInboxIsAnswered(t *testing.T) {
	var ran sync.Map
	c := serve(t, doortest.Gate{Key: "set", OnRun: func(_ context.Context, req schema.Request, _ func(schema.Event)) (schema.Result, error) {
		ran.Store(req.Code, true)
		return schema.Result{}, nil
	}}, deadline)
	var unanswered []*nats.Subscription
	for _, inbox := range []string{"_INBOX.a", "_INBOX_other.a", "_INBOX_acme2.a", "_INBOX_acme", "elsewhere.a"} {
		msg := message(wire.OpExec, `{"code": "foreign"}`, nil)
		msg.Reply = inbox
		unanswered = append(unanswered, c.send(msg))
	}
	for _, inbox := range []string{"_INBOX_other.a", "_INBOX_acme.>", "_INBOX_acme.a b"} {
		for _, header := range []string{"sandfleet-stream", wire.HeaderHeartbeat} {
			expect(t, c.send(message(wire.OpExec, `{"code": "foreign"}`, nats.Header{header: {inbox}})), "403", "_INBOX_acme.")
		}
	}
	if err := must(c.stop(t.Context()), c.Flush()); err != nil {
		t.Fatal(err)
	}
	for _, sub := range unanswered {
		if n, _, _ := sub.Pending(); n > 0 {
			t.Errorf("%s was answered", sub.Subject)
		}
	}
	if _, ok := ran.Load("foreign"); ok {
		t.Error("a refused request ran")
	}
}

func TestTraceparentIsReadInAnyCase(t *testing.T) {
	const id = "0af7651916cd43dd8448eb211c80319c"
	c := serve(t, doortest.Gate{OnRun: echo}, deadline)
	for _, name := range []string{"traceparent", "Traceparent", "TRACEPARENT"} {
		expect(t, c.send(message(wire.OpExec, `{"code": ""}`, nats.Header{name: {"00-" + id + "-b7ad6b7169203331-01"}})), "", id)
	}
}

func TestCallsRunSideBySide(t *testing.T) {
	const calls = 200
	var arrived sync.WaitGroup
	arrived.Add(calls)
	c := serve(t, doortest.Gate{OnRun: func(ctx context.Context, req schema.Request, _ func(schema.Event)) (schema.Result, error) {
		arrived.Done()
		arrived.Wait()
		return echo(ctx, req, nil)
	}}, deadline)
	var replies []*nats.Subscription
	for i := range calls {
		replies = append(replies, c.send(message(wire.OpExec, `{"code": "`+strconv.Itoa(i)+`"}`, nil)))
	}
	for i, sub := range replies {
		expect(t, sub, "", `"id":"`+strconv.Itoa(i)+`"`)
	}
}

func TestStreamEndsWithAnErrorWhenTheCallIsCutShort(t *testing.T) {
	for says, cut := range map[string]func(c caller, reply string){
		"canceled": func(c caller, reply string) { _ = c.PublishRequest(wire.OpAbandon.Subject("acme"), reply, nil) },
		"shutting down": func(c caller, _ string) {
			ended, cancel := context.WithCancel(t.Context())
			cancel()
			_ = c.stop(ended)
		},
	} {
		c := serve(t, doortest.Gate{OnRun: hang}, deadline)
		events := must(c.SubscribeSync(c.NewInbox()))
		reply := c.send(message(wire.OpExec, `{"code": ""}`, nats.Header{wire.HeaderStream: {events.Subject}}))
		expect(t, events, "", `"seq":1`)
		cut(c, reply.Subject)
		expect(t, events, "", `{"type":"error","id":"job","seq":2`)
		expect(t, reply, "503", says)
	}
}

func (c caller) openUpload(t *testing.T) string {
	var slot wire.UploadSlot
	reply := expect(t, c.send(message(wire.OpUpload, `{"to": "exec"}`, nil)), "", "slice_bytes")
	return must(&slot, json.Unmarshal(reply.Data, &slot)).Subject
}

func TestUploadRefusesASliceOutOfPlace(t *testing.T) {
	c := serve(t, doortest.Gate{OnRun: echo}, deadline)
	subject := c.openUpload(t)
	slice := func() *nats.Msg {
		return &nats.Msg{Subject: subject, Data: []byte(`{"co`), Header: nats.Header{wire.HeaderOffset: {"0"}}}
	}
	expect(t, c.send(slice()), "", "{}")
	expect(t, c.send(slice()), "400", "4 bytes have arrived")
}

func TestUploadsAreBoundedInSizeAndNumber(t *testing.T) {
	c := serve(t, doortest.Gate{OnRun: echo}, deadline)
	subject, data := c.openUpload(t), make([]byte, 1<<19)
	for range schema.MaxBodyBytes / len(data) {
		expect(t, c.send(&nats.Msg{Subject: subject, Data: data}), "", "{}")
	}
	expect(t, c.send(&nats.Msg{Subject: subject, Data: data}), "413", "too_large")
	for range maxTransfers {
		c.openUpload(t)
	}
	expect(t, c.send(message(wire.OpUpload, `{"to": "exec"}`, nil)), "429", "uploads")
}

func TestVanishedUploaderIsForgotten(t *testing.T) {
	c := serve(t, doortest.Gate{OnRun: echo}, 50*time.Millisecond)
	c.openUpload(t)
	ctx, cancel := context.WithTimeout(t.Context(), deadline)
	defer cancel()
	if err := c.stop(ctx); err != nil || c.door.transfers.held["acme"] != 0 {
		t.Errorf("the upload was still held: %v", err)
	}
}
