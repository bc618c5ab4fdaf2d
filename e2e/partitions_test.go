//go:build linux

package e2e

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/nats-io/nats-server/v2/server"

	"github.com/sandfleet/sandfleet/client"
	"github.com/sandfleet/sandfleet/e2e/fleettest"
	"github.com/sandfleet/sandfleet/internal/hosttest"
	"github.com/sandfleet/sandfleet/internal/launch"
	"github.com/sandfleet/sandfleet/internal/queue"
	"github.com/sandfleet/sandfleet/schema"
)

// echoing returns keyed jobs that print their input and a random number. Some are too large for one message.
func echoing(from, to int) (requests []schema.Request) {
	for i := from; i < to; i++ {
		requests = append(requests, schema.Request{
			Code: "import os; print(input(), os.urandom(8).hex())", Stdin: strings.Repeat("x", 1+i%2*300_000), IdempotencyKey: fmt.Sprint(i),
		})
	}
	return requests
}

func submitAll(t *testing.T, c *client.Client, requests []schema.Request) {
	for _, req := range requests {
		submit(t, c, req)
	}
}

// expectOnce wants each key to give what it has given before.
func expectOnce(t *testing.T, c *client.Client, requests []schema.Request, printed map[string]string) {
	t.Helper()
	for _, req := range requests {
		result := expect(t, c, submit(t, c, req), schema.StatusOK)
		if earlier, ran := printed[req.IdempotencyKey]; ran && earlier != result.Stdout || !strings.HasPrefix(result.Stdout, req.Stdin+" ") {
			t.Errorf("key %s gave another result", req.IdempotencyKey)
		}
		printed[req.IdempotencyKey] = result.Stdout
	}
}

func TestPartitionsWorkWithUsersBackupsAndAccounts(t *testing.T) {
	onOneServerAndThree(t, func(t *testing.T, servers int) {
		policy := fleettest.PolicyFile(t, tenantBlock("a", ""))
		serve := func(args ...string) string {
			options := func() *server.Options {
				return printedUsers(t, append(args, "--config", policy, "--partitions", "3")...)
			}
			if servers == 1 {
				return fleettest.Server(t, options()).ClientURL()
			}
			_, urls := cluster(t, options)
			return urls
		}
		bus, printed := serve(), map[string]string{}
		dispatcher := fleettest.Dispatcher(t, withUser(bus, "dispatcher", "secret"), "--config", policy, "--partitions", "3")
		worker := fleettest.Worker(t, withUser(bus, "worker-process", "secret"))
		c := connect(t, dispatcher.URL, client.WithAPIKey("a-key"))
		eventually(t, "the tier has its streams", func() bool { return failure(c.Run(t.Context(), python(""))) == nil })
		expectOnce(t, c, echoing(0, 10), printed)
		worker.Stop()
		submitAll(t, c, echoing(10, 20))
		dispatcher.Stop()
		if logs := dispatcher.Log() + worker.Log(); strings.Contains(strings.ToLower(logs), "violation") {
			t.Errorf("the fleet lacks a permission:\n%s", logs)
		}
		denied(t, withUser(bus, "worker-process", "secret"), "sandfleet.jobs-1.process._host.a.x", "sandfleet.results-1.microvm.a.x",
			"$JS.API.STREAM.MSG.GET.SANDFLEET_RESULTS-1_microvm", "$JS.API.CONSUMER.MSG.NEXT.SANDFLEET_JOBS-2_microvm.a_data")

		folder := filepath.Join(t.TempDir(), "backup")
		check(t, launch.Run(exec.Command(fleettest.Binary(t), "nats-backup", "--nats", withUser(bus, "dispatcher", "secret"), folder)))
		if saved, _ := filepath.Glob(filepath.Join(folder, "*-[12]_process")); len(saved) != 6 {
			t.Errorf("of the further partitions, the backup has %v", saved)
		}
		bus = serve("--accounts", "--max-store-mb", "1024", "--replicas", fmt.Sprint(servers))
		fleetUser := withUser(bus, queue.FleetUser, "secret")
		check(t, launch.Run(exec.Command(fleettest.Binary(t), "nats-restore", "--nats", fleetUser, folder)))

		// A tier keeps its partitions with no flag.
		c = connect(t, fleettest.Dispatcher(t, fleetUser, "--config", policy).URL, client.WithAPIKey("a-key"))
		fleettest.Worker(t, withUser(bus, "worker-process", "secret"))
		eventually(t, "the tier is served", func() bool { return failure(c.Run(t.Context(), python(""))) == nil })
		expectOnce(t, c, echoing(0, 24), printed)
		// Two more jobs ran, to see whether the tier was served.
		page, usage := must(c.Executions(t.Context(), schema.ExecutionFilter{}))(t), must(c.Usage(t.Context(), schema.UsageFilter{}))(t)
		if len(page.Executions) != 26 || usage.Tenants[0].Executions != 26 {
			t.Errorf("the list has %d jobs, and the usage is %+v", len(page.Executions), usage.Tenants)
		}
	})
}

func TestAnEarlierFleetGetsPartitionsOnceItsWorkersAreUpgraded(t *testing.T) {
	t.Parallel()
	hosttest.Long(t)
	earlier, bus, printed := fleettest.Earlier(t), fleettest.NATS(t), map[string]string{}
	oldDispatcher, oldWorker := earlier.Dispatcher(t, bus), earlier.Worker(t, bus)
	expectOnce(t, connect(t, oldDispatcher.URL), echoing(0, 8), printed)
	oldDispatcher.Stop()

	dispatcher := fleettest.Dispatcher(t, bus, "--partitions", "3")
	c := connect(t, dispatcher.URL)
	expectOnce(t, c, echoing(0, 16), printed)
	oldWorker.Stop()
	submitAll(t, c, echoing(16, 24))
	fleettest.Worker(t, bus)
	logged(t, dispatcher.Process, "added partitions")
	expectOnce(t, c, echoing(0, 40), printed)

	_, js := jetStreamAs(t, bus, "worker-process")
	stream, err := js.Stream(t.Context(), "SANDFLEET_RESULTS-2_process")
	if check(t, err); stream.CachedInfo().State.Msgs == 0 {
		t.Error("the last partition is unused")
	}
}
