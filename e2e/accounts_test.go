//go:build linux

package e2e

import (
	"errors"
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/sandfleet/sandfleet/client"
	"github.com/sandfleet/sandfleet/e2e/fleettest"
	"github.com/sandfleet/sandfleet/internal/hosttest"
	"github.com/sandfleet/sandfleet/internal/launch"
	"github.com/sandfleet/sandfleet/internal/queue"
	"github.com/sandfleet/sandfleet/schema"
)

// serveUsers runs NATS with what nats-permissions prints, and returns its URLs.
func serveUsers(t *testing.T, servers int, policy string, accounts bool) string {
	return serveUsersWithin(t, 4096, servers, policy, accounts)
}

func serveUsersWithin(t *testing.T, storeMB int64, servers int, policy string, accounts bool) string {
	args := []string{"--config", policy}
	if accounts {
		args = append(args, "--accounts", "--max-store-mb", fmt.Sprint(storeMB), "--replicas", fmt.Sprint(servers))
	}
	options := func() *server.Options {
		o := printedUsers(t, args...)
		o.JetStreamMaxStore, o.JetStreamMaxMemory = storeMB<<20, 256<<20
		return o
	}
	if servers == 1 {
		return fleettest.Server(t, options()).ClientURL()
	}
	_, urls := cluster(t, options)
	return urls
}

// onOneServerAndThree leaves the cluster to the long tests.
func onOneServerAndThree(t *testing.T, test func(t *testing.T, servers int)) {
	t.Parallel()
	for _, servers := range []int{1, 3} {
		t.Run(fmt.Sprint(servers), func(t *testing.T) {
			t.Parallel()
			if servers > 1 {
				hosttest.Long(t)
			}
			test(t, servers)
		})
	}
}

func TestAWorkersCredentialsHarmNoOtherTiersAccount(t *testing.T) {
	onOneServerAndThree(t, func(t *testing.T, servers int) {
		policy := fleettest.PolicyFile(t, tenantBlock("a", "max_running = 1")+tenantBlock("b", "max_store_mb = 1"))
		const storeMB = 128
		bus := serveUsersWithin(t, storeMB, servers, policy, true)
		dispatcher := fleettest.Dispatcher(t, withUser(bus, queue.FleetUser, "secret"), "--config", policy, "--default-tier", "process")
		fleettest.Worker(t, withUser(bus, "worker-process", "secret"))
		c := connect(t, dispatcher.URL, client.WithAPIKey("a-key"))
		before := submit(t, c, python("print('mine')"))
		expect(t, c, before, schema.StatusOK)

		// The other tier gets its streams once a worker of it has reported.
		stolen := withUser(bus, "worker-container", "secret")
		other, err := queue.ForWorker(queue.Server{URL: stolen}, schema.TierContainer, hclog.NewNullLogger())
		check(t, err)
		defer other.Close()
		eventually(t, "the container tier is served", func() bool {
			other.Workers.Report(queue.Report{Instance: queue.NewInstance(), Tier: schema.TierContainer, Leaving: true, Status: schema.WorkerStatus{Pools: []schema.Pool{{}}}})
			return failure(c.Submit(t.Context(), schema.Request{Code: "1", Tier: schema.TierContainer})) == nil
		})
		nc, js := jetStreamAs(t, stolen, "worker-container")

		targets := []string{"sandfleet.results.process.a." + before, "sandfleet.jobs.process._host.a.x", "sandfleet.inputs.process.x.0", "sandfleet.sessions.process.a.x"}
		for _, target := range targets {
			check(t, nc.PublishRequest("$JS.API.STREAM.INFO.SANDFLEET_RESULTS_container", target, nil))
		}
		// What the tier says that a tenant has stored counts on that tier alone.
		tally, b := other.Results.Tallies()[schema.TierContainer], connect(t, dispatcher.URL, client.WithAPIKey("b-key"))
		for range 2 << 20 / queue.RecordOverhead {
			tally.Add("b", queue.Record{})
		}
		eventually(t, "the tenant is over its share there", func() bool {
			return is(failure(b.Submit(t.Context(), schema.Request{Code: "1", Tier: schema.TierContainer})), schema.CodeQueueFull)
		})
		expect(t, b, submit(t, b, python("")), schema.StatusOK)

		slice := make([]byte, 512<<10)
		for n := 0; err == nil; n++ {
			if n*len(slice) > storeMB<<20/3*2 {
				t.Fatal("one tier took most of the store")
			}
			_, err = js.Publish(t.Context(), fmt.Sprint("sandfleet.outputs.container.x.", n), slice)
		}
		if refusal, ok := errors.AsType[*jetstream.APIError](err); !ok || !strings.Contains(refusal.Description, "account") {
			t.Fatalf("filling the account ended with %v", err)
		}
		go func() {
			for queue.Sleep(t.Context(), 100*time.Millisecond) {
				_ = nc.Publish("sandfleet.seats.a.0", nil)
			}
		}()
		check(t, failure(js.Publish(t.Context(), "sandfleet.seats.a.0", nil)))

		eventually(t, "the full tier refuses jobs", func() bool {
			return is(failure(c.Submit(t.Context(), schema.Request{Code: "1", Tier: schema.TierContainer})), schema.CodeQueueFull)
		})
		expect(t, c, submit(t, c, schema.Request{Code: "print(input())", Stdin: strings.Repeat("x", 900_000)}), schema.StatusOK)
		if result := expect(t, c, before, schema.StatusOK); result.Stdout != "mine\n" {
			t.Errorf("the earlier result is now %+v", result)
		}
		_, victim := jetStreamAs(t, withUser(bus, "dispatcher.process", "secret"), "dispatcher")
		for i, name := range []string{"JOBS", "INPUTS", "SESSIONS"} {
			stream, err := victim.Stream(t.Context(), "SANDFLEET_"+name+"_process")
			check(t, err)
			if _, err := stream.GetLastMsgForSubject(t.Context(), targets[i+1]); !errors.Is(err, jetstream.ErrMsgNotFound) {
				t.Errorf("looking for an answer in %s gave %v", name, err)
			}
		}
	})
}

func jetStreamAs(t *testing.T, url, role string) (*nats.Conn, jetstream.JetStream) {
	nc, err := nats.Connect(url, nats.CustomInboxPrefix("sandfleet.inbox."+role))
	check(t, err)
	t.Cleanup(nc.Close)
	js, err := jetstream.New(nc, jetstream.WithDefaultTimeout(testTimeout))
	check(t, err)
	return nc, js
}

func TestAFleetMovesToAccountsWithAllThatItStores(t *testing.T) {
	onOneServerAndThree(t, func(t *testing.T, servers int) {
		policy := fleettest.PolicyFile(t, tenantBlock("a", "max_running = 2\nallow_builds = true"))
		bus := serveUsers(t, servers, policy, false)
		dispatcher := fleettest.Dispatcher(t, withUser(bus, "dispatcher", "secret"), "--config", policy)
		worker := fleettest.Worker(t, withUser(bus, "worker-process", "secret"))
		c := connect(t, dispatcher.URL, client.WithAPIKey("a-key"))
		ended := expect(t, c, submit(t, c, python("import os; print(os.urandom(300_000).hex())")), schema.StatusOK)
		session := open(t, c, schema.SessionRequest{})
		mark(t, session, "one")
		pause(t, session)
		pushWord(t, c, "app", "own")
		worker.Stop()
		queued := submit(t, c, schema.Request{Code: "print(len(input()))", Stdin: strings.Repeat("x", 900_000)})
		dispatcher.Stop()

		folder := filepath.Join(t.TempDir(), "backup")
		run := func(command, url string) error {
			return launch.Run(exec.Command(fleettest.Binary(t), command, "--nats", url, folder))
		}
		check(t, run("nats-backup", withUser(bus, "dispatcher", "secret")))
		bus = serveUsers(t, servers, policy, true)
		fleetUser := withUser(bus, queue.FleetUser, "secret")
		check(t, run("nats-restore", fleetUser))
		if err := run("nats-restore", fleetUser); err == nil || !strings.Contains(err.Error(), "already has") {
			t.Errorf("a second restore gave %v", err)
		}

		c = connect(t, fleettest.Dispatcher(t, fleetUser, "--config", policy).URL, client.WithAPIKey("a-key"))
		fleettest.Worker(t, withUser(bus, "worker-process", "secret"))
		if again := expect(t, c, ended.ID, schema.StatusOK); again.Stdout != ended.Stdout {
			t.Error("the result has changed")
		}
		if result := expect(t, c, queued, schema.StatusOK); result.Stdout != "900000\n" {
			t.Errorf("the queued job printed %q", result.Stdout)
		}
		expectMark(t, c.Session(session.ID()), "one")
		expectWord(t, c.Run, readWord("app"), "own")
	})
}

func TestABuildAndARecoveryInAClusterWithAccounts(t *testing.T) {
	t.Parallel()
	hosttest.Long(t)
	policy := fleettest.PolicyFile(t, tenantBlock("a", "allow_builds = true\nallow_root = true"))
	bus := serveUsers(t, 3, policy, true)
	c := connect(t, fleettest.Dispatcher(t, withUser(bus, queue.FleetUser, "secret"), "--config", policy).URL, client.WithAPIKey("a-key"))
	worker, dir := withUser(bus, "worker-process", "secret"), t.TempDir()
	first := fleettest.Worker(t, worker, "--data-dir", dir)
	pushWord(t, c, "app", "own")
	buildOK(t, c, schema.ImageRequest{Name: "built", Dockerfile: "FROM app\nRUN [\"/bin/busybox\", \"sh\", \"-c\", \"printf built >/word\"]"})
	expectWord(t, c.Run, readWord("built"), "built")

	session := open(t, c, schema.SessionRequest{SnapshotEveryMS: 1000})
	mark(t, session, "one")
	awaitCheckpoint(t, first, session)
	first.Kill()
	fleettest.Worker(t, worker, "--data-dir", dir)
	eventually(t, "the session is back", func() bool {
		result, err := session.Run(t.Context(), python("1"))
		return err == nil && result.Status == schema.StatusOK
	})
	expectMark(t, session, "one")
}
