//go:build linux

package e2e

import (
	"net"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"

	"github.com/sandfleet/sandfleet/e2e/fleettest"
	"github.com/sandfleet/sandfleet/internal/queue"
	"github.com/sandfleet/sandfleet/schema"
)

// withWorkers returns the options of a server that has a dispatcher's user, and each tier's with its own rights.
func withWorkers(password string) *server.Options {
	o := &server.Options{Users: []*server.User{{Username: "dispatcher", Password: "secret"}}}
	for _, tier := range schema.Tiers() {
		grant := queue.WorkerGrant(tier, 1)
		o.Users = append(o.Users, &server.User{Username: grant.User, Password: password, Permissions: &server.Permissions{
			Publish: &server.SubjectPermission{Allow: grant.Publish}, Subscribe: &server.SubjectPermission{Allow: grant.Subscribe},
		}})
	}
	return o
}

// systemd listens as the service manager does. It returns the setting that leads there, and what is said.
func systemd(t *testing.T) (env []string, said <-chan string) {
	socket, err := net.ListenPacket("unixgram", "@sandfleet-test-"+queue.NewInstance())
	check(t, err)
	t.Cleanup(func() { socket.Close() })
	messages := make(chan string, 1)
	go func() {
		message := make([]byte, 1024)
		if n, _, err := socket.ReadFrom(message); err == nil {
			messages <- string(message[:n])
		}
	}()
	return []string{"NOTIFY_SOCKET=" + socket.LocalAddr().String()}, messages
}

func TestAWorkerThatNATSRefusesEnds(t *testing.T) {
	t.Parallel()
	bus := fleettest.Server(t, withWorkers("secret")).ClientURL()
	for url, cause := range map[string]string{
		withUser(bus, "worker-process", "mistaken"): "NATS refuses the worker's credentials",
		withUser(bus, "worker-microvm", "secret"):   "may not serve the process tier",
	} {
		env, said := systemd(t)
		worker := fleettest.Start(t, env, "worker", "--nats", url)
		if first := logged(t, worker, "taking jobs|"+cause); first != cause {
			t.Fatalf("the worker says that it is %s", first)
		}
		if code, log := worker.Wait(), worker.Log(); code == 0 || len(said) > 0 || strings.Contains(log, "taking jobs") || strings.Contains(log, "mistaken") {
			t.Errorf("it told systemd %d things, and ended with %d:\n%s", len(said), code, log)
		}
	}
}

func TestAWorkerJoinsBeforeAnyDispatcherAndStays(t *testing.T) {
	t.Parallel()
	options := withWorkers("secret")
	bus := fleettest.Server(t, options)
	url := bus.ClientURL()
	restart := func(password string) {
		bus.Shutdown()
		bus.WaitForShutdown()
		options.Users = withWorkers(password).Users
		bus = fleettest.Server(t, options)
	}
	bus.Shutdown()
	env, said := systemd(t)
	worker := fleettest.Start(t, env, "worker", "--nats", withUser(url, "worker-process", "secret"))
	if first := logged(t, worker, "taking jobs|cannot join the fleet yet"); first == "taking jobs" || len(said) > 0 {
		t.Fatal("the worker has joined with no NATS")
	}

	restart("secret")
	select {
	case message := <-said:
		if message != "READY=1\nSTATUS=taking jobs" || !strings.Contains(worker.Log(), "taking jobs") {
			t.Errorf("it told systemd %q", message)
		}
	case <-time.After(testTimeout):
		t.Fatal("it told systemd nothing")
	}

	restart("another")
	eventually(t, "NATS has refused the worker again and again", func() bool {
		closed, err := bus.Connz(&server.ConnzOptions{State: server.ConnClosed})
		return err == nil && closed.Total >= 3
	})
	restart("secret")
	c := connect(t, fleettest.Dispatcher(t, withUser(url, "dispatcher", "secret")).URL)
	awaitTier(t, c, schema.TierProcess)
	expect(t, c, submit(t, c, python("")), schema.StatusOK)
}
