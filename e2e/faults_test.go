//go:build linux

package e2e

import (
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/nats-io/nats-server/v2/server"

	"github.com/sandfleet/sandfleet/e2e/fleettest"
	"github.com/sandfleet/sandfleet/schema"
)

const napping = "import time; print('up', flush=True); time.sleep(%d); print('done')"

func TestKilledWorker(t *testing.T) {
	t.Parallel()
	bus, dir := fleettest.NATS(t), t.TempDir()
	worker := fleettest.Worker(t, bus, "--data-dir", dir, "--slots", "2") // Before any dispatcher.
	c := connect(t, fleettest.Dispatcher(t, bus).URL)
	session, err := c.CreateSession(t.Context(), schema.SessionRequest{})
	check(t, err)
	once := begin(t, c.Stream, schema.Request{Code: fmt.Sprintf(napping, 25), Retry: new(false)})
	again := begin(t, c.Stream, python(fmt.Sprintf(napping, 3)))
	worker.Kill()

	_, err = session.Run(t.Context(), python("1"))
	refused(t, err, schema.CodeSessionLost)
	expect(t, c, once, schema.StatusLost) // With no worker alive.

	fleettest.Worker(t, bus, "--data-dir", dir)
	if result := expect(t, c, again, schema.StatusOK); result.Attempt != 2 || result.Stdout != "up\ndone\n" {
		t.Errorf("got %+v", result)
	}
	_, err = session.Info(t.Context())
	refused(t, err, schema.CodeSessionLost)
	if list, err := c.Sessions(t.Context()); err != nil || len(list) > 0 {
		t.Errorf("the sessions are %v, with error %v", list, err)
	}
}

func TestRestartOfNATSLosesAndRepeatsNothing(t *testing.T) {
	t.Parallel()
	options := &server.Options{SyncAlways: true}
	bus := fleettest.Server(t, options)
	c := connect(t, fleettest.Dispatcher(t, bus.ClientURL()).URL)
	fleettest.Worker(t, bus.ClientURL(), "--slots", "1")
	session, err := c.CreateSession(t.Context(), schema.SessionRequest{})
	check(t, err)
	_, err = session.Run(t.Context(), python("kept = 42"))
	check(t, err)
	running := begin(t, c.Stream, schema.Request{Code: fmt.Sprintf(napping, 2), Retry: new(false)})
	queued := submit(t, c, python("print(1)"))

	bus.Shutdown()
	bus.WaitForShutdown()
	fleettest.Server(t, options)

	expect(t, c, running, schema.StatusOK)
	expect(t, c, queued, schema.StatusOK)
	if result, err := session.Run(t.Context(), python("print(kept)")); err != nil || result.Stdout != "42\n" {
		t.Errorf("got %+v and %v", result, err)
	}
}

// link is a TCP relay that can be cut and mended.
type link struct {
	net.Listener
	mu    sync.Mutex
	down  bool
	conns []net.Conn
}

func newLink(t *testing.T, to string) *link {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	t.Cleanup(func() { listener.Close() })
	l := &link{Listener: listener}
	go func() {
		for near, err := l.Accept(); err == nil; near, err = l.Accept() {
			l.join(near, to)
		}
	}()
	return l
}

func (l *link) join(near net.Conn, to string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.down {
		near.Close()
		return
	}
	far, err := net.Dial("tcp", to)
	if err != nil {
		near.Close()
		return
	}
	l.conns = append(l.conns, near, far)
	go func() { _, _ = io.Copy(near, far); near.Close() }()
	go func() { _, _ = io.Copy(far, near); far.Close() }()
}

func (l *link) set(down bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.down = down
	for _, conn := range l.conns {
		conn.Close()
	}
}

// running counts the processes on this machine that have an argument.
func running(argument string) (n int) {
	files, _ := filepath.Glob("/proc/[0-9]*/cmdline")
	for _, file := range files {
		if line, _ := os.ReadFile(file); strings.Contains(string(line), "\x00"+argument+"\x00") {
			n++
		}
	}
	return n
}

func TestCutOffWorkerStopsItsJobAndOverwritesNothing(t *testing.T) {
	t.Parallel()
	bus := fleettest.NATS(t)
	c, wire := connect(t, fleettest.Dispatcher(t, bus).URL), newLink(t, strings.TrimPrefix(bus, "nats://"))
	stale := fleettest.Worker(t, "nats://"+wire.Addr().String(), "--name", "stale")
	seconds := fmt.Sprintf("300.%d", os.Getpid())
	id := begin(t, c.Stream, schema.Request{Language: schema.Bash, Code: "echo up; sleep " + seconds, Limits: schema.Limits{TimeoutMS: 300_000}})
	eventually(t, "the program runs", func() bool { return running(seconds) == 1 })
	wire.set(true)

	first, err := c.Cancel(t.Context(), id)
	check(t, err)
	eventually(t, "the program is stopped", func() bool { return running(seconds) == 0 })
	wire.set(false)
	logged(t, stale, "connected to NATS")
	if result := expect(t, c, submit(t, c, python("")), schema.StatusOK); result.Worker != "stale" {
		t.Errorf("the next job ran on %s", result.Worker)
	}
	if now := expect(t, c, id, schema.StatusCanceled); now.Worker != first.Worker || now.Stdout != first.Stdout {
		t.Errorf("the result was %+v and is %+v", first, now)
	}
}

func TestDevKeepsJobsAndKeysOverARestart(t *testing.T) {
	t.Parallel()
	args := []string{"--data-dir", t.TempDir(), "--slots", "1"}
	fleet := fleettest.Dev(t, args...)
	c, keyed := connect(t, fleet.URL), schema.Request{Code: "import os; print(os.urandom(8).hex())", IdempotencyKey: "k"}
	first, err := c.Run(t.Context(), keyed)
	check(t, err)
	draining := begin(t, c.Stream, python(fmt.Sprintf(napping, 1)))
	queued := submit(t, c, python("print(2)"))
	fleet.Stop()
	if code := fleet.Wait(); code != 0 {
		t.Errorf("SIGTERM gave exit code %d", code)
	}

	c = connect(t, fleettest.Dev(t, args...).URL)
	if again, err := c.Run(t.Context(), keyed); err != nil || again.Stdout != first.Stdout {
		t.Errorf("got %+v and %v after %+v", again, err, first)
	}
	expect(t, c, draining, schema.StatusOK)
	expect(t, c, queued, schema.StatusOK)
}
