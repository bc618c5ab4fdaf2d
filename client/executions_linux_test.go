package client_test

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"go.opentelemetry.io/otel/trace"

	"github.com/sandfleet/sandfleet/client"
	"github.com/sandfleet/sandfleet/e2e/fleettest"
	"github.com/sandfleet/sandfleet/internal/wire"
	"github.com/sandfleet/sandfleet/schema"
)

const endless = "import time\nprint('begun', flush=True)\ntime.sleep(600)"

func expectRefusal(t *testing.T, err error, code schema.Code) {
	t.Helper()
	if !wire.HasCode(err, code) {
		t.Errorf("got %v, want the refusal %s", err, code)
	}
}

func TestSubmitWaitAndCancel(t *testing.T) {
	overBoth(t, func(t *testing.T, c *client.Client) {
		ctx := t.Context()
		if res := must(c.Wait(ctx, must(c.Submit(ctx, schema.Request{Code: "print(1)"})).ID)); res.Stdout != "1\n" {
			t.Errorf("waited for %+v", res)
		}
		id := must(c.Submit(ctx, schema.Request{Code: endless})).ID
		if before, after := must(c.Result(ctx, id)), must(c.Cancel(ctx, id)); before.Status.Final() || after.Status != schema.StatusCanceled {
			t.Errorf("it was %s, then %s", before.Status, after.Status)
		}
		for _, id := range []string{"unknown", "../fleet", "a.>", "a b\r\n"} {
			_, err := c.Result(ctx, id)
			expectRefusal(t, err, schema.CodeNotFound)
		}
		if len(must(c.Fleet(ctx)).Workers) != 1 {
			t.Error("the fleet does not show its worker")
		}
	})
}

func TestBytesAndTraceCrossUnchanged(t *testing.T) {
	overBoth(t, func(t *testing.T, c *client.Client) {
		parent := trace.NewSpanContext(trace.SpanContextConfig{TraceID: trace.TraceID{1}, SpanID: trace.SpanID{2}})
		ctx := trace.ContextWithSpanContext(t.Context(), parent)
		res := must(c.Run(ctx, schema.Request{Language: schema.Bash, Code: "cat", Stdin: "a\xff"}))
		if string(res.StdoutBytes) != "a\xff" || res.TraceID != parent.TraceID().String() {
			t.Errorf("got %+v", res)
		}
		_, err := c.Run(ctx, schema.Request{Args: []string{"\xff"}})
		expectRefusal(t, err, schema.CodeInvalidRequest)
		_, err = c.RunJSON(ctx, json.RawMessage(`{"cod": ""}`))
		expectRefusal(t, err, schema.CodeInvalidRequest)
	})
}

func TestEndOfContextCancelsAStreamedJob(t *testing.T) {
	overBoth(t, func(t *testing.T, c *client.Client) {
		ctx, cancel := context.WithCancel(t.Context())
		res, err := c.Stream(ctx, schema.Request{Code: endless}, func(schema.Event) { cancel() })
		if !errors.Is(err, context.Canceled) || res.Status != schema.StatusCanceled || !strings.HasPrefix(res.Stdout, "begun") {
			t.Errorf("after output: got %+v, %v", res, err)
		}
		ctx, cancel = context.WithTimeout(t.Context(), 200*time.Millisecond)
		defer cancel()
		if res, err = c.Stream(ctx, schema.Request{Code: "import time; time.sleep(600)"}, nil); res.Status != schema.StatusCanceled {
			t.Errorf("in silence: got %+v, %v", res, err)
		}
	})
}

func TestLargeBodiesCrossSeveralDispatchers(t *testing.T) {
	t.Parallel()
	natsURL := fleettest.NATS(t)
	first := fleettest.Dispatcher(t, natsURL)
	fleettest.Dispatcher(t, natsURL)
	fleettest.Worker(t, natsURL)
	// JSON makes six bytes of each \x01.
	text := strings.Repeat(rand.Text()+"\x01€", 80_000)
	req := schema.Request{Language: schema.Bash, Code: "cat", Stdin: text, Limits: schema.Limits{OutputBytes: 8 << 20}}
	for _, url := range []string{natsURL, first.URL} {
		c := connect(t, url, client.WithRetries(12))
		res := must(c.Stream(t.Context(), req, nil))
		if again := must(c.Result(t.Context(), res.ID)); res.Stdout != text || again.Stdout != text || res.SizeBytes != 0 {
			t.Errorf("%s: got %d and %d bytes of %d", url, len(res.Stdout), len(again.Stdout), len(text))
		}
	}
}

func TestStockNATSClientIsEnough(t *testing.T) {
	nc := must(nats.Connect(dev.NATSURL))
	defer nc.Close()
	ask := func(op, body string) []byte {
		return must(nc.Request("sandfleet.api.default."+op, []byte(body), time.Minute)).Data
	}
	if reply := ask("exec", `{"code": "print(1)"}`); !strings.Contains(string(reply), `"stdout":"1\n"`) {
		t.Errorf("got %s", reply)
	}
	var summary, whole schema.Result
	reply := ask("exec", `{"code": "print('x' * 3_000_000)", "limits": {"output_bytes": 4000000}}`)
	if json.Unmarshal(reply, &summary) != nil || summary.Status != schema.StatusOK || strings.Contains(string(reply), `"stdout"`) {
		t.Fatalf("got %.300s", reply)
	}
	var data []byte
	for int64(len(data)) < summary.SizeBytes {
		data = append(data, ask("read", string(must(json.Marshal(map[string]any{"id": summary.ID, "offset": len(data)}))))...)
	}
	if err := json.Unmarshal(data, &whole); err != nil || len(whole.Stdout) != 3_000_001 {
		t.Errorf("read %d bytes of stdout, %v", len(whole.Stdout), err)
	}
}

func TestKeysOnBothTransports(t *testing.T) {
	policy := `tenant "acme" { api_key_sha256 = ["` + fleettest.KeyHash("key") + `"] }`
	keyed := fleettest.Dev(t, "--config", fleettest.PolicyFile(t, policy))
	for _, url := range []string{keyed.URL, strings.Replace(keyed.NATSURL, "://", "://acme@", 1)} {
		if res := must(connect(t, url, client.WithAPIKey("key")).Run(t.Context(), schema.Request{})); res.Status != schema.StatusOK {
			t.Errorf("%s: got %+v", url, res)
		}
		stranger, err := client.New(url, client.WithAPIKey("wrong"))
		if err == nil {
			_, err = stranger.Run(t.Context(), schema.Request{})
		}
		expectRefusal(t, err, schema.CodeUnauthenticated)
	}
}

// lossyLink lets each call through, and loses the answer to the first.
type lossyLink struct{ answers []schema.Result }

func (l *lossyLink) RoundTrip(r *http.Request) (*http.Response, error) {
	resp, err := http.DefaultTransport.RoundTrip(r)
	if l.answers = append(l.answers, schema.Result{}); err != nil || len(l.answers) > 1 {
		return resp, err
	}
	defer resp.Body.Close()
	return nil, errors.Join(errors.New("lost"), json.NewDecoder(resp.Body).Decode(&l.answers[0]))
}

func TestLostAnswerRunsNothingTwice(t *testing.T) {
	link := &lossyLink{}
	c := connect(t, dev.URL, client.WithHTTPClient(&http.Client{Transport: link}))
	if res := must(c.Run(t.Context(), schema.Request{})); len(link.answers) != 2 || res.ID != link.answers[0].ID {
		t.Errorf("the job was %s, and on retry %s", link.answers[0].ID, res.ID)
	}
	session := newSession(t, c, schema.Limits{})
	link.answers = nil
	if _, err := session.Run(t.Context(), schema.Request{}); err == nil || len(link.answers) != 1 {
		t.Errorf("the cell was sent %d times: %v", len(link.answers), err)
	}
}

func TestJobOutlivesTheDispatcherThatTookIt(t *testing.T) {
	t.Parallel()
	natsURL := fleettest.NATS(t)
	doomed := fleettest.Dispatcher(t, natsURL)
	fleettest.Worker(t, natsURL)
	req := schema.Request{Code: "import time\nprint('begun', flush=True)\ntime.sleep(1)"}
	killed := false
	res := must(connect(t, natsURL, client.WithRetries(12)).Stream(t.Context(), req, func(schema.Event) {
		if !killed {
			killed = true
			doomed.Kill()
			fleettest.Dispatcher(t, natsURL)
		}
	}))
	if !killed || res.Status != schema.StatusOK || res.Attempt != 1 {
		t.Errorf("got %+v", res)
	}
}
