//go:build linux

package e2e

import (
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"

	"github.com/sandfleet/sandfleet/client"
	"github.com/sandfleet/sandfleet/e2e/fleettest"
	"github.com/sandfleet/sandfleet/internal/hosttest"
	"github.com/sandfleet/sandfleet/schema"
)

// smallDisk mounts a file system of the test's own.
func smallDisk(t *testing.T) string {
	dir := t.TempDir()
	if err := syscall.Mount("small", dir, "tmpfs", 0, "size=128m"); errors.Is(err, syscall.EPERM) {
		t.Skip("mounting a disk to fill needs root")
	} else {
		check(t, err)
	}
	t.Cleanup(func() { _ = syscall.Unmount(dir, syscall.MNT_DETACH) })
	return dir
}

// fill leaves no room on a smallDisk until free is called.
func fill(t *testing.T, disk string) (free func()) {
	t.Helper()
	path := filepath.Join(disk, "filler")
	if err := os.WriteFile(path, make([]byte, 129<<20), 0o600); !errors.Is(err, syscall.ENOSPC) {
		t.Fatalf("filling the disk gave %v", err)
	}
	return func() { check(t, os.Remove(path)) }
}

func awaitReadiness(t *testing.T, url string, want int, says string) {
	t.Helper()
	eventually(t, fmt.Sprintf("/readyz is %d and says %q", want, says), func() bool {
		status, body := send(t, http.MethodGet, url+"/readyz", "")
		return status == want && strings.Contains(body, says)
	})
}

// bulky needs new blocks of a disk, wherever the last write ended.
var bulky = schema.Request{Code: "print(len(input()))", Stdin: strings.Repeat("x", 100_000)}

func TestDevRecoversFromAFullDisk(t *testing.T) {
	t.Parallel()
	disk := smallDisk(t)
	fleet := fleettest.Dev(t, "--data-dir", filepath.Join(disk, "data"), "--slots", "1")
	c := connect(t, fleet.URL)
	session := open(t, c, schema.SessionRequest{})
	cell(t, session, "kept = 42")
	running := begin(t, c.Stream, schema.Request{Code: "import time; print(1, flush=True); time.sleep(1); print('x' * 100_000)", Retry: new(false)})
	queued := submit(t, c, bulky)

	free := fill(t, disk)
	_, err := c.Submit(t.Context(), bulky)
	refused(t, err, schema.CodeUnavailable)
	if status, body := send(t, http.MethodGet, fleet.URL+"/readyz", ""); status != http.StatusServiceUnavailable || !strings.Contains(body, "disk") {
		t.Errorf("with a full disk, /readyz is %d: %s", status, body)
	}
	free()

	awaitReadiness(t, fleet.URL, http.StatusOK, "")
	for _, id := range []string{submit(t, c, bulky), running, queued} {
		expect(t, c, id, schema.StatusOK)
	}
	if result := cell(t, session, "print(kept)"); result.Stdout != "42\n" {
		t.Errorf("the session printed %q", result.Stdout)
	}
}

func TestDispatchersAreUnreadyUntilANATSWhoseDiskWasFullIsRestarted(t *testing.T) {
	t.Parallel()
	for _, stream := range []string{"JOBS", "RESULTS"} {
		t.Run(stream, func(t *testing.T) {
			t.Parallel()
			if stream == "RESULTS" {
				hosttest.Long(t)
			}
			disk := smallDisk(t)
			options := &server.Options{StoreDir: disk, SyncAlways: true}
			bus := fleettest.Server(t, options)
			busy, idle := fleettest.Dispatcher(t, bus.ClientURL()), fleettest.Dispatcher(t, bus.ClientURL())
			worker, c := fleettest.Worker(t, bus.ClientURL()), connect(t, busy.URL)
			accepted := submit(t, c, bulky)
			expect(t, c, accepted, schema.StatusOK)
			if stream == "RESULTS" {
				worker.Stop()
				accepted = submit(t, c, python("print('x' * 100_000)"))
			}

			free := fill(t, disk)
			if stream == "RESULTS" {
				fleettest.Worker(t, bus.ClientURL())
			} else {
				go func() { _, _ = c.Submit(t.Context(), bulky) }()
			}
			awaitReadiness(t, idle.URL, http.StatusServiceUnavailable, stream)
			free()
			awaitReadiness(t, busy.URL, http.StatusServiceUnavailable, "restart")

			bus.Shutdown()
			bus.WaitForShutdown()
			fleettest.Server(t, options)
			awaitReadiness(t, idle.URL, http.StatusOK, "")
			awaitReadiness(t, busy.URL, http.StatusOK, "")
			expect(t, c, accepted, schema.StatusOK)
			expect(t, c, submit(t, c, bulky), schema.StatusOK)
		})
	}
}

// No dispatcher is told of the limit, at which the servers would stop leading their streams.
func TestAClusterIsKeptBelowItsLimit(t *testing.T) {
	t.Parallel()
	const limit = 16 << 20
	servers, bus := cluster(t, func() *server.Options { return &server.Options{JetStreamMaxStore: limit, JetStreamMaxMemory: limit} })
	c := connect(t, fleettest.Dispatcher(t, bus, "--result-ttl", "10s").URL, client.WithRetries(10))
	first := fleettest.Worker(t, bus)
	expect(t, c, submit(t, c, python("")), schema.StatusOK)
	first.Stop()

	// Results of one and a half times the store are on their way before any is stored.
	const jobs = 24
	for range jobs {
		submit(t, c, python("print('x' * 1_000_000)"))
	}
	// Each server expires results by its own timer, and here one result is all of the margin.
	firstExpiry := time.Now().Add(10 * time.Second)
	worker := fleettest.Worker(t, bus)
	eventually(t, "all results have been stored", func() bool {
		for _, s := range servers {
			if info, err := s.Jsz(nil); err == nil && info.Store > limit && time.Now().Before(firstExpiry) {
				t.Fatalf("%s holds %d bytes of %d", s.Name(), info.Store, limit)
			}
		}
		return strings.Count(worker.Log(), "status=ok") == jobs
	})
	eventually(t, "there is room for another job", func() bool { return failure(c.Submit(t.Context(), python(""))) == nil })
}
