//go:build linux

package e2e

import (
	"fmt"
	"net"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"

	"github.com/sandfleet/sandfleet/client"
	"github.com/sandfleet/sandfleet/e2e/fleettest"
	"github.com/sandfleet/sandfleet/internal/hosttest"
	"github.com/sandfleet/sandfleet/schema"
)

// cluster runs three servers, each with what options returns.
func cluster(t *testing.T, options func() *server.Options) (servers []*server.Server, urls string) {
	// Every server must know the routes before any starts.
	var reserved []net.Listener
	var routes, clients []string
	for range 3 {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		check(t, err)
		reserved, routes = append(reserved, listener), append(routes, "nats://"+listener.Addr().String())
	}
	for i, listener := range reserved {
		check(t, listener.Close())
		o := options()
		o.ServerName, o.Routes = fmt.Sprint("n", i), server.RoutesFromStr(strings.Join(routes, ","))
		o.Cluster = server.ClusterOpts{Name: "test", Host: "127.0.0.1", Port: listener.Addr().(*net.TCPAddr).Port}
		servers = append(servers, fleettest.Server(t, o))
		clients = append(clients, servers[i].ClientURL())
	}
	return servers, strings.Join(clients, ",")
}

func TestClusterSurvivesTheLossOfItsLeader(t *testing.T) {
	t.Parallel()
	servers, bus := cluster(t, func() *server.Options { return &server.Options{} })
	policy := fleettest.PolicyFile(t, tenantBlock("a", "max_running = 2"))
	fleettest.Worker(t, bus)
	var clients []*client.Client
	for range 2 {
		url := fleettest.Dispatcher(t, bus, "--config", policy).URL
		clients = append(clients, connect(t, url, client.WithAPIKey("a-key"), client.WithRetries(10)))
	}
	// Each key goes through both dispatchers at once, and must give one execution.
	round := func(name string) {
		var callers sync.WaitGroup
		var outputs [8][2]string
		for i := range len(outputs) * 2 {
			callers.Go(func() {
				req := schema.Request{Code: "import os; print(os.urandom(8).hex())", IdempotencyKey: fmt.Sprint(name, i/2)}
				result, err := clients[i%2].Run(t.Context(), req)
				if outputs[i/2][i%2] = result.Stdout; err != nil || result.Status != schema.StatusOK {
					t.Errorf("%s: got %+v and %v", name, result, err)
				}
			})
		}
		callers.Wait()
		for _, pair := range outputs {
			if pair[0] != pair[1] {
				t.Errorf("%s: one key gave %q", name, pair)
			}
		}
	}
	round("before")
	queued := submit(t, clients[0], python(fmt.Sprintf(napping, 1)))
	eventually(t, "the leader is found", func() bool {
		for _, s := range servers {
			if s.JetStreamIsStreamLeader(server.DEFAULT_GLOBAL_ACCOUNT, "SANDFLEET_JOBS_process") {
				s.Shutdown()
				return true
			}
		}
		return false
	})
	round("after")
	expect(t, clients[1], queued, schema.StatusOK)
}

func TestAJobRunsOnThroughALongElection(t *testing.T) {
	t.Parallel()
	hosttest.Long(t)
	var options []*server.Options
	servers, _ := cluster(t, func() *server.Options {
		options = append(options, &server.Options{})
		return options[len(options)-1]
	})
	bus := servers[0].ClientURL()
	fleettest.Worker(t, bus)
	c := connect(t, fleettest.Dispatcher(t, bus).URL)
	id := begin(t, c.Stream, schema.Request{Code: fmt.Sprintf(napping, 16), Retry: new(false), Limits: schema.Limits{TimeoutMS: 60_000}})

	// For as long as two rounds may take, no server can win.
	for _, s := range servers[1:] {
		s.Shutdown()
		s.WaitForShutdown()
	}
	time.Sleep(18 * time.Second)
	for _, o := range options[1:] {
		fleettest.Server(t, o)
	}
	eventually(t, "the job has ended", func() bool { return failure(c.Wait(t.Context(), id)) == nil })
	expect(t, c, id, schema.StatusOK)
}
