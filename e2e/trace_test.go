//go:build linux

package e2e

import (
	"bytes"
	"encoding/hex"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"

	"github.com/nats-io/nats.go"
	collector "go.opentelemetry.io/proto/otlp/collector/trace/v1"
	tracepb "go.opentelemetry.io/proto/otlp/trace/v1"
	"google.golang.org/protobuf/proto"

	"github.com/sandfleet/sandfleet/e2e/fleettest"
)

// receiver is the HTTP side of an OTLP collector.
type receiver struct {
	mu      sync.Mutex
	raw     []byte
	spans   []*tracepb.Span
	metrics bool
}

func (r *receiver) ServeHTTP(w http.ResponseWriter, req *http.Request) {
	r.mu.Lock()
	defer r.mu.Unlock()
	body, _ := io.ReadAll(req.Body)
	r.raw = append(r.raw, body...)
	if req.URL.Path == "/v1/metrics" {
		r.metrics = r.metrics || bytes.Contains(body, []byte("sandfleet.backlog"))
		return
	}
	var export collector.ExportTraceServiceRequest
	if err := proto.Unmarshal(body, &export); err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
	}
	for _, resource := range export.ResourceSpans {
		for _, scope := range resource.ScopeSpans {
			r.spans = append(r.spans, scope.Spans...)
		}
	}
}

// lineage returns the names from the caller's span down to the named one.
func (r *receiver) lineage(traceID, callerID, name string) string {
	byID := map[string]*tracepb.Span{}
	var span *tracepb.Span
	for _, s := range r.spans {
		if hex.EncodeToString(s.TraceId) == traceID {
			if byID[string(s.SpanId)] = s; s.Name == name {
				span = s
			}
		}
	}
	for path := ""; span != nil; span = byID[string(span.ParentSpanId)] {
		if path = "/" + span.Name + path; hex.EncodeToString(span.ParentSpanId) == callerID {
			return path
		}
	}
	return ""
}

func TestOneTraceLeadsFromTheCallerToTheRun(t *testing.T) {
	t.Parallel()
	var got receiver
	otlp := httptest.NewServer(&got)
	defer otlp.Close()
	env, bus := []string{"OTEL_EXPORTER_OTLP_ENDPOINT=" + otlp.URL, "OTEL_METRIC_EXPORT_INTERVAL=500"}, fleettest.NATS(t)
	worker := fleettest.Start(t, env, "worker", "--nats", bus)
	dispatcher := fleettest.Start(t, env, "dispatcher", "--nats", bus, "--listen", "127.0.0.1:0")
	url := logged(t, dispatcher, `HTTP API: (\S+)\n`)
	logged(t, worker, "taking jobs")

	const caller, body = "00f067aa0ba902b7", `{"code": "print('con' + 'fidential')  # private"}`
	traces := []string{strings.Repeat("a1", 16), strings.Repeat("b2", 16)}
	_, overHTTP := send(t, "POST", url+"/v1/executions", body, "traceparent", "00-"+traces[0]+"-"+caller+"-01")
	nc, err := nats.Connect(bus)
	check(t, err)
	defer nc.Close()
	overNATS, err := nc.RequestMsg(&nats.Msg{
		Subject: "sandfleet.api.default.exec", Data: []byte(body),
		Header: nats.Header{"traceparent": {"00-" + traces[1] + "-" + caller + "-01"}},
	}, testTimeout)
	check(t, err)
	eventually(t, "the backlog is exported", func() bool { got.mu.Lock(); defer got.mu.Unlock(); return got.metrics })
	worker.Stop()
	dispatcher.Stop()

	got.mu.Lock()
	defer got.mu.Unlock()
	for i, result := range []string{overHTTP, string(overNATS.Data)} {
		if !strings.Contains(result, `"trace_id":"`+traces[i]) || !strings.Contains(result, "confidential") {
			t.Errorf("the result is %s", result)
		}
		for _, want := range []string{"admit", "queue", "attempt/sandbox", "attempt/run", "store", "reply"} {
			name := want[strings.LastIndex(want, "/")+1:]
			if path := got.lineage(traces[i], caller, name); path != "/execution/"+want {
				t.Errorf("in trace %d the span %s is at %q", i, name, path)
			}
		}
	}
	for _, secret := range []string{"confidential", "private"} {
		if strings.Contains(string(got.raw)+worker.Log()+dispatcher.Log(), secret) {
			t.Errorf("%q is in a span, a metric or a log", secret)
		}
	}
}
