//go:build linux

// Package e2e tests whole fleets: real processes, NATS and process-tier sandboxes.
package e2e

import (
	"context"
	"errors"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/sandfleet/sandfleet/client"
	"github.com/sandfleet/sandfleet/e2e/fleettest"
	"github.com/sandfleet/sandfleet/schema"
)

const testTimeout = 90 * time.Second

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func connect(t *testing.T, url string, options ...client.Option) *client.Client {
	t.Helper()
	c, err := client.New(url, append([]client.Option{client.WithRetries(0)}, options...)...)
	check(t, err)
	t.Cleanup(func() { _ = c.Close() })
	return c
}

// tenantBlock is a policy's block for a tenant whose key is its name and "-key".
func tenantBlock(name, rules string) string {
	return "tenant \"" + name + "\" {\napi_key_sha256 = [\"" + fleettest.KeyHash(name+"-key") + "\"]\n" + rules + "\n}\n"
}

func python(code string) schema.Request { return schema.Request{Code: code} }

func submit(t *testing.T, c *client.Client, req schema.Request) string {
	t.Helper()
	result, err := c.Submit(t.Context(), req)
	check(t, err)
	return result.ID
}

func expect(t *testing.T, c *client.Client, id string, status schema.Status) schema.Result {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), testTimeout)
	defer cancel()
	result, err := c.Wait(ctx, id)
	if err != nil || result.Status != status {
		t.Fatalf("got %+v and error %v, want the status %s", result, err, status)
	}
	return result
}

// begin starts a job that first prints a line, and returns its id once all of the line has come.
// One print is several writes, and a caller that stopped the job at the first would cut it short.
func begin(t *testing.T, stream func(context.Context, schema.Request, func(schema.Event)) (schema.Result, error), req schema.Request) string {
	t.Helper()
	ids, failed := make(chan string, 1), make(chan error, 1)
	go func() {
		_, err := stream(t.Context(), req, func(e schema.Event) {
			if !strings.Contains(e.Text, "\n") {
				return
			}
			select {
			case ids <- e.ID:
			default:
			}
		})
		failed <- err
	}()
	select {
	case id := <-ids:
		return id
	case err := <-failed:
		t.Fatalf("the job ended without printing a line: %v", err)
		return ""
	}
}

func refused(t *testing.T, err error, code schema.Code) {
	t.Helper()
	if !is(err, code) {
		t.Fatalf("got error %v, want the refusal %s", err, code)
	}
}

func is(err error, code schema.Code) bool {
	refusal, ok := errors.AsType[*schema.Error](err)
	return ok && refusal.Code == code
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for limit := time.Now().Add(testTimeout); !holds(); time.Sleep(50 * time.Millisecond) {
		if time.Now().After(limit) {
			t.Fatal("never saw that " + what)
		}
	}
}

func logged(t *testing.T, p *fleettest.Process, pattern string) string {
	t.Helper()
	match, err := p.Await(pattern)
	check(t, err)
	return match
}

// send makes a request with headers given as pairs, and returns the status and body.
func send(t *testing.T, method, url, body string, headers ...string) (int, string) {
	t.Helper()
	req, err := http.NewRequestWithContext(t.Context(), method, url, strings.NewReader(body))
	check(t, err)
	for i := 0; i < len(headers); i += 2 {
		req.Header.Set(headers[i], headers[i+1])
	}
	response, err := http.DefaultClient.Do(req)
	check(t, err)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	check(t, err)
	return response.StatusCode, string(text)
}
