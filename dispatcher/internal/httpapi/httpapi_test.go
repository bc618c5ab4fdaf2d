package httpapi

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/hashicorp/go-hclog"
	"go.opentelemetry.io/otel/trace"

	"github.com/sandfleet/sandfleet/dispatcher/internal/door/doortest"
	"github.com/sandfleet/sandfleet/internal/wire"
	"github.com/sandfleet/sandfleet/schema"
)

const shortStall = time.Second

// script plays the job that a request's code names.
func script(ctx context.Context, req schema.Request, emit func(schema.Event)) (schema.Result, error) {
	switch req.Code {
	case "full":
		return schema.Result{}, &schema.Error{Code: schema.CodeQueueFull, Message: "full", RetryAfter: 1500 * time.Millisecond}
	case "break":
		emit(schema.Event{Type: schema.EventStdout, Seq: 4, Text: "a\n\nb"})
		return schema.Result{ID: "job"}, context.DeadlineExceeded
	case "long":
		time.Sleep(shortStall * 3 / 2)
	}
	return schema.Result{ID: "job", TraceID: trace.SpanContextFromContext(ctx).TraceID().String()}, ctx.Err()
}

func newMux(gate doortest.Gate) *http.ServeMux {
	mux := http.NewServeMux()
	Register(mux, gate, hclog.NewNullLogger())
	return mux
}

func record(key, method, target, body string, headers ...string) *httptest.ResponseRecorder {
	r := httptest.NewRequest(method, "http://127.0.0.1:8642"+target, strings.NewReader(body))
	for i := 0; i < len(headers); i += 2 {
		if r.Header.Set(headers[i], headers[i+1]); headers[i] == "Host" {
			r.Host = headers[i+1]
		}
	}
	gate, w := doortest.Gate{Key: key, OnRun: script}, httptest.NewRecorder()
	Guard(gate, newMux(gate)).ServeHTTP(w, r)
	return w
}

func TestEveryRefusalIsJSON(t *testing.T) {
	for _, c := range []struct {
		key, method, target, body string
		status                    int
		header, value             string
	}{
		{"", "GET", "/nowhere", "", 404, "Content-Type", "application/json"},
		{"", "PUT", "/v1/executions/a", "", 405, "Allow", "DELETE, GET"},
		{"", "POST", "/v1/executions?wait=maybe", `{"code": ""}`, 400, "", ""},
		{"", "POST", "/v1/executions?wiat=false", `{"code": ""}`, 400, "", ""},
		{"", "GET", "/v1/sessions?label=k=a;b", "", 400, "", ""},
		{"", "GET", "/v1/sessions?label=k=100%", "", 400, "", ""},
		{"", "POST", "/v1/executions", `{"code": "full"}`, 429, "Retry-After", "2"},
		{"", "POST", "/v1/sessions/a/executions?wait=false", `{"code": ""}`, 400, "", ""},
		{"", "DELETE", "/v1/sessions/a/files/..", "", 400, "", ""},
		{"", "GET", "/v1/sessions/a/files/b/%2e%2e/%2e%2e/c", "", 400, "", ""},
		{"", "PUT", "/v1/sessions/a/files", "", 400, "", ""},
		{"", "PUT", "/v1/sessions/a/files/folder/", "", 400, "", ""},
		{"", "GET", "/v1/sessions/a/files/b?user=admin", "", 400, "", ""},
		{"", "GET", "/v1/sessions/a/files/b?user=user&user=root", "", 400, "", ""},
		{"", "POST", "/v1/executions?user=root", `{"code": ""}`, 400, "", ""},
		{"", "GET", "/v1/fleet?=true", "", 400, "", ""},
		{"secret", "GET", "/v1/fleet", "", 401, "WWW-Authenticate", "Bearer"},
	} {
		w := record(c.key, c.method, c.target, c.body, "Accept", "text/event-stream")
		var refused wire.Refused
		if json.Unmarshal(w.Body.Bytes(), &refused) != nil || refused.Error == nil || w.Code != c.status || w.Header().Get(c.header) != c.value {
			t.Errorf("%s %s: got %d %v %s", c.method, c.target, w.Code, w.Header(), w.Body)
		}
	}
}

func TestOnlyAKeylessFleetRefusesForeignHostsAndOrigins(t *testing.T) {
	for header, statuses := range map[string]map[string]int{
		"Host":   {"localhost:1": 200, "[::1]:1": 200, "127.0.0.2": 200, "example.com": 403, "localhost.example.com": 403, "": 403},
		"Origin": {"http://localhost:6274": 200, "https://example.com": 403, "null": 403, "http://localhost@example.com": 403},
	} {
		for value, want := range statuses {
			keyless, keyed := record("", "GET", "/readyz", "", header, value), record("secret", "GET", "/readyz", "", header, value)
			if keyless.Code != want || keyed.Code != 200 {
				t.Errorf("%s: %s gave %d without keys and %d with", header, value, keyless.Code, keyed.Code)
			}
		}
	}
}

func TestKeyAndTraceReachTheDispatcher(t *testing.T) {
	const id = "0af7651916cd43dd8448eb211c80319c"
	w := record("secret", "POST", "/v1/executions", `{"code": ""}`, "Authorization", "bearer secret", "traceparent", "00-"+id+"-b7ad6b7169203331-01")
	if w.Code != 200 || !strings.Contains(w.Body.String(), id) {
		t.Errorf("got %d %s", w.Code, w.Body)
	}
}

func TestBrokenStreamEndsWithAnError(t *testing.T) {
	w := record("", "POST", "/v1/executions", `{"code": "break"}`, "Accept", "text/event-stream")
	events := strings.Split(strings.TrimSuffix(w.Body.String(), "\n\n"), "\n\n")
	if len(events) != 2 || !strings.HasPrefix(events[1], "event: error\nid: 5\n"+`data: {"type":"error","id":"job"`) {
		t.Errorf("got %q", events)
	}
}

// post opens a connection to a server that soon drops a stalled caller, and sends the head of a request.
func post(t *testing.T, onRun doortest.Gate, headers string) net.Conn {
	t.Helper()
	server := httptest.NewServer(guard(onRun, newMux(onRun), shortStall))
	t.Cleanup(server.Close)
	conn, err := net.Dial("tcp", server.Listener.Addr().String())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { conn.Close() })
	_ = conn.SetDeadline(time.Now().Add(time.Minute))
	fmt.Fprintf(conn, "POST /v1/executions HTTP/1.1\r\nHost: localhost\r\n%s", headers)
	return conn
}

func expectResponse(t *testing.T, conn net.Conn, status int, says string) {
	t.Helper()
	resp, err := http.ReadResponse(bufio.NewReader(conn), nil)
	if err != nil {
		t.Fatal(err)
	}
	defer resp.Body.Close()
	if body, _ := io.ReadAll(resp.Body); resp.StatusCode != status || !strings.Contains(string(body), says) {
		t.Errorf("got %d %s", resp.StatusCode, body)
	}
}

func TestOversizedBodyIsRefused(t *testing.T) {
	const size = schema.MaxBodyBytes + 1
	t.Run("before it is sent", func(t *testing.T) {
		expectResponse(t, post(t, doortest.Gate{}, fmt.Sprintf("Content-Length: %d\r\n\r\n", size)), 413, "too_large")
	})
	t.Run("to a client that sends it all first", func(t *testing.T) {
		conn := post(t, doortest.Gate{}, fmt.Sprintf("Content-Length: %d\r\n\r\n", size))
		if _, err := conn.Write(make([]byte, size)); err != nil {
			t.Fatal(err)
		}
		expectResponse(t, conn, 413, "too_large")
	})
}

func TestTrickledBodyIsGivenUp(t *testing.T) {
	conn := post(t, doortest.Gate{}, "Content-Length: 100000\r\n\r\n")
	go func() {
		for _, err := conn.Write([]byte(" ")); err == nil; _, err = conn.Write([]byte(" ")) {
			time.Sleep(shortStall / 4)
		}
	}()
	expectResponse(t, conn, 400, "too slowly")
}

func TestWaitingForAJobIsNoStall(t *testing.T) {
	expectResponse(t, post(t, doortest.Gate{OnRun: script}, "Content-Length: 15\r\n\r\n"+`{"code":"long"}`), 200, "job")
}

func TestQuietStreamIsNoStallOverHTTP2(t *testing.T) {
	gate := doortest.Gate{OnRun: func(ctx context.Context, req schema.Request, emit func(schema.Event)) (schema.Result, error) {
		emit(schema.Event{Type: schema.EventStdout})
		return script(ctx, req, emit)
	}}
	server := httptest.NewUnstartedServer(guard(gate, newMux(gate), shortStall))
	server.EnableHTTP2 = true
	server.StartTLS()
	defer server.Close()
	req, _ := http.NewRequest("POST", server.URL+"/v1/executions", strings.NewReader(`{"code": "long"}`))
	req.Header.Set("Accept", "text/event-stream")
	resp, err := server.Client().Do(req)
	if err != nil {
		t.Fatal(err)
	}
	defer resp.Body.Close()
	if body, err := io.ReadAll(resp.Body); err != nil || resp.ProtoMajor != 2 || !strings.Contains(string(body), "event: result") {
		t.Errorf("%s gave %s, %v", resp.Proto, body, err)
	}
}

func TestReaderThatStopsIsDropped(t *testing.T) {
	released := make(chan struct{})
	flood := func(ctx context.Context, _ schema.Request, emit func(schema.Event)) (schema.Result, error) {
		defer close(released)
		for ctx.Err() == nil {
			emit(schema.Event{Type: schema.EventStdout, Text: strings.Repeat("x", 1<<16)})
		}
		return schema.Result{}, ctx.Err()
	}
	post(t, doortest.Gate{OnRun: flood}, "Accept: text/event-stream\r\nContent-Length: 11\r\n\r\n"+`{"code":""}`)
	select {
	case <-released:
	case <-time.After(time.Minute):
		t.Fatal("the call still waits for its reader")
	}
}

func BenchmarkExecute(b *testing.B) {
	gate := doortest.Gate{OnRun: script}
	handler := Guard(gate, newMux(gate))
	for b.Loop() {
		handler.ServeHTTP(httptest.NewRecorder(), httptest.NewRequest("POST", "http://localhost/v1/executions", strings.NewReader(`{"code": "print(1)"}`)))
	}
}
