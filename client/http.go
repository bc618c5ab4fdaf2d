package client

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/sandfleet/sandfleet/internal/wire"
	"github.com/sandfleet/sandfleet/schema"
)

type httpTransport struct {
	// shown is base without its password.
	base, shown, key string
	client           *http.Client
}

func newHTTP(address string, o options) (transport, error) {
	u, err := url.Parse(strings.TrimRight(address, "/"))
	if err != nil || u.Host == "" || u.RawQuery != "" || u.Fragment != "" {
		return nil, errBadURL
	}
	if o.http == nil {
		o.http = &http.Client{
			Transport: &http.Transport{
				Proxy:               http.ProxyFromEnvironment,
				DialContext:         (&net.Dialer{Timeout: 10 * time.Second}).DialContext,
				TLSHandshakeTimeout: 10 * time.Second,
				IdleConnTimeout:     15 * time.Second,
				MaxIdleConnsPerHost: 1024,
			},
			// A followed redirect would turn a POST into a GET.
			CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
		}
	}
	return &httpTransport{base: u.String(), shown: u.Redacted(), key: o.key, client: o.http}, nil
}

func (t *httpTransport) close() { t.client.CloseIdleConnections() }

func (t *httpTransport) do(ctx context.Context, c call) ([]byte, error) {
	resp, err := t.open(ctx, c)
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	if c.emit != nil && c.op == wire.OpBatch {
		return nil, t.readBatchEvents(resp.Body, c.emit)
	}
	if c.emit != nil {
		return t.readEvents(resp.Body, c.emit)
	}
	// A stated length spares the copies of a growing buffer, but is believed only so far.
	data := bytes.NewBuffer(make([]byte, 0, min(max(resp.ContentLength, 0), 1<<20)+bytes.MinRead))
	if _, err := data.ReadFrom(resp.Body); err != nil {
		return nil, t.broken(err)
	}
	return data.Bytes(), nil
}

func (t *httpTransport) read(ctx context.Context, c call, want schema.FileType, w io.Writer) error {
	resp, err := t.open(ctx, c)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	if err := checkType(c.path, resp.Header, want); err != nil {
		return err
	}
	if _, err := io.Copy(w, resp.Body); err != nil {
		return fmt.Errorf("download %q: %w", c.path, err)
	}
	return nil
}

func (t *httpTransport) download(ctx context.Context, c call, w io.Writer) error {
	resp, err := t.open(ctx, c)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	if _, err := io.Copy(w, resp.Body); err != nil {
		return fmt.Errorf("download %q: %w", c.image.Name, err)
	}
	return nil
}

// open sends a call, and returns the response if it is no refusal.
func (t *httpTransport) open(ctx context.Context, c call) (*http.Response, error) {
	req, err := t.request(ctx, c)
	if err != nil {
		return nil, err
	}
	resp, err := t.client.Do(req)
	if err != nil {
		return nil, t.broken(err)
	}
	if resp.StatusCode < 300 {
		return resp, nil
	}
	defer resp.Body.Close()
	body, _ := io.ReadAll(io.LimitReader(resp.Body, 1<<20))
	if refusal := parseRefusal(body, resp.Header); refusal != nil {
		return nil, refusal
	}
	err = fmt.Errorf("%s answered %s, not as a Sandfleet fleet does; check the URL and any proxy before it", t.shown, resp.Status)
	if resp.StatusCode >= 500 {
		err = &linkError{err: err}
	}
	return nil, err
}

func (t *httpTransport) request(ctx context.Context, c call) (*http.Request, error) {
	method, path := c.route()
	body, mime := io.Reader(bytes.NewReader(c.body)), "application/json"
	if c.content != nil { // The wrapper keeps net/http from closing the caller's reader.
		body, mime = io.NopCloser(c.content), "application/octet-stream"
	}
	req, err := http.NewRequestWithContext(ctx, method, t.base+path, body)
	if err != nil {
		return nil, err
	}
	req.Header.Set("Content-Type", mime)
	if t.key != "" {
		req.Header.Set("Authorization", "Bearer "+t.key)
	}
	if c.emit != nil {
		req.Header.Set("Accept", "text/event-stream")
	}
	for name, value := range wire.TraceHeaders(ctx) {
		req.Header.Set(name, value)
	}
	return req, nil
}

func (t *httpTransport) broken(err error) error {
	if wrapped, ok := errors.AsType[*url.Error](err); ok {
		err = wrapped.Err
	}
	if op, ok := errors.AsType[*net.OpError](err); ok && op.Op == "dial" {
		return &linkError{unreachable(t.shown, err), true}
	}
	return &linkError{err: fmt.Errorf("the call to %s broke off: %w", t.shown, err)}
}

func unreachable(address string, err error) error {
	return fmt.Errorf("no fleet answers at %s (%w); start one with `sandfleet dev`, or correct SANDFLEET_URL", address, err)
}

// readEvents passes on server-sent events, and returns the result in the last.
func (t *httpTransport) readEvents(body io.Reader, emit func(schema.Event)) ([]byte, error) {
	lines := bufio.NewReader(body)
	for {
		line, err := lines.ReadBytes('\n')
		if err != nil {
			return nil, t.broken(fmt.Errorf("the stream ended before the result: %w", err))
		}
		data, ok := bytes.CutPrefix(line, []byte("data:"))
		if !ok {
			continue
		}
		var e struct {
			schema.Event
			Result json.RawMessage `json:"result"`
		}
		if err := json.Unmarshal(data, &e); err != nil {
			return nil, t.broken(err)
		}
		if e.Error == nil && e.Result == nil {
			emit(e.Event)
			continue
		}
		_, _ = io.Copy(io.Discard, lines) // Reaching the end frees the connection for reuse.
		if e.Error != nil {
			return nil, e.Error
		}
		return e.Result, nil
	}
}

// readBatchEvents passes on a batch's events, until the stream ends.
func (t *httpTransport) readBatchEvents(body io.Reader, emit func(schema.Event)) error {
	lines := bufio.NewReader(body)
	for {
		line, err := lines.ReadBytes('\n')
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return t.broken(err)
		}
		if data, ok := bytes.CutPrefix(line, []byte("data:")); ok {
			var e schema.Event
			if err := json.Unmarshal(data, &e); err != nil {
				return t.broken(err)
			}
			if e.Index == nil && e.Error != nil {
				return e.Error
			}
			emit(e)
		}
	}
}
