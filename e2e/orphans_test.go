//go:build linux

package e2e

import (
	"io"
	"strings"
	"testing"

	"github.com/sandfleet/sandfleet/e2e/fleettest"
	"github.com/sandfleet/sandfleet/schema"
)

func TestADeadDispatchersCallsEnd(t *testing.T) {
	t.Parallel()
	bus := fleettest.NATS(t)
	doomed, other := fleettest.Dispatcher(t, bus), fleettest.Dispatcher(t, bus)
	fleettest.Worker(t, bus)
	first, err := connect(t, doomed.URL).CreateSession(t.Context(), schema.SessionRequest{})
	check(t, err)
	c := connect(t, other.URL)
	second := c.Session(first.ID())
	shell := func(code string) string {
		result, err := second.Run(t.Context(), schema.Request{Language: schema.Bash, Code: code})
		check(t, err)
		return result.Stdout
	}
	const waits = "import os, time\nkept = 7\nprint(flush=True)\nwhile not os.path.exists('go'): time.sleep(0.05)\nprint('ended')"
	long := schema.Request{Code: waits, Limits: schema.Limits{TimeoutMS: 600_000}}
	orphan := begin(t, first.Stream, long)
	long.Context, long.IdempotencyKey = "repeated", "key"
	begin(t, first.Stream, long)
	content, feeder := io.Pipe()
	defer feeder.Close()
	go first.Upload(t.Context(), "upload", content) //nolint:errcheck // its dispatcher dies
	_, err = feeder.Write(make([]byte, 2*mib))
	check(t, err)
	eventually(t, "the upload has begun", func() bool { return shell("find . -size +1024k") != "" })
	// A caller that is merely slow keeps its call for longer than the dead one does.
	slowContent, slowFeeder := io.Pipe()
	slow := make(chan error, 1)
	go func() {
		_, err := second.Upload(t.Context(), "slow", slowContent)
		slow <- err
	}()
	_, err = slowFeeder.Write(make([]byte, 300<<10))
	check(t, err)

	doomed.Kill()
	repeated := make(chan string, 1)
	go func() {
		result, _ := second.Run(t.Context(), long)
		repeated <- result.Stdout
	}()
	expect(t, c, orphan, schema.StatusCanceled)
	check(t, slowFeeder.Close())
	check(t, <-slow)
	if result, err := second.Run(t.Context(), python("print(kept)")); err != nil || result.Stdout != "7\n" {
		t.Errorf("the context gave %+v and error %v", result, err)
	}
	eventually(t, "the partial file is gone", func() bool { return shell("find . -size +1024k") == "" })
	if shell("touch go"); !strings.HasSuffix(<-repeated, "ended\n") {
		t.Error("a cell was interrupted though its key had been repeated")
	}
}
