//go:build linux

package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/sandfleet/sandfleet/client"
	"github.com/sandfleet/sandfleet/e2e/fleettest"
	"github.com/sandfleet/sandfleet/schema"
)

const megabyte = 1_000_000

// twoTenants starts dev with a small store, and returns clients of a, which has these rules, and of b.
func twoTenants(t *testing.T, rules string, args ...string) (a, b *client.Client) {
	policy := fleettest.PolicyFile(t, tenantBlock("a", rules)+tenantBlock("b", ""))
	fleet := fleettest.Dev(t, append(args, "--config", policy, "--max-store-mb", "32")...)
	return connect(t, fleet.URL, client.WithAPIKey("a-key")), connect(t, fleet.URL, client.WithAPIKey("b-key"))
}

func storesAResult(t *testing.T, c *client.Client) {
	t.Helper()
	if result := expect(t, c, submit(t, c, printing(megabyte)), schema.StatusOK); len(result.Stdout) != megabyte {
		t.Errorf("the result has %d bytes, and omits %v", len(result.Stdout), result.Omitted)
	}
}

func TestCellsCannotFillTheStore(t *testing.T) {
	t.Parallel()
	for rules, want := range map[string]string{"": "even share", "max_store_mb = 4": "max_store_mb of 4"} {
		t.Run(want, func(t *testing.T) {
			a, b := twoTenants(t, rules)
			session, err := a.CreateSession(t.Context(), schema.SessionRequest{})
			check(t, err)
			keyed := printing(megabyte)
			keyed.IdempotencyKey = "first"
			first, err := session.Run(t.Context(), keyed)
			for ran := 1; err == nil; ran++ {
				if _, err = session.Run(t.Context(), printing(megabyte)); ran == 24 {
					t.Fatal("the cells have most of the store")
				}
			}
			if refused(t, err, schema.CodeQueueFull); !strings.Contains(err.Error(), want) {
				t.Error(err)
			}
			if again, err := session.Run(t.Context(), keyed); err != nil || again.ID != first.ID {
				t.Errorf("a repeated key got error %v", err)
			}
			_, err = a.Submit(t.Context(), python(""))
			refused(t, err, schema.CodeQueueFull)
			storesAResult(t, b)
		})
	}
}

func TestCellsThatWereAllAdmittedKeepTheirVerdictsPastTheShare(t *testing.T) {
	t.Parallel()
	const cells = 12
	a, b := twoTenants(t, "max_store_mb = 2")
	session, err := a.CreateSession(t.Context(), schema.SessionRequest{})
	check(t, err)
	cell := printing(megabyte)
	cell.Code = fmt.Sprintf("mktemp -p . > /dev/null; until [ $(ls | wc -l) -ge %d ]; do sleep 0.1; done; %s", cells, cell.Code)
	ids := make(chan string, cells)
	atOnce(cells, func() {
		result, err := session.Run(t.Context(), cell)
		if ids <- result.ID; err != nil || len(result.Stdout) != megabyte {
			t.Errorf("a caller got %d bytes and error %v", len(result.Stdout), err)
		}
	})
	trimmed := 0
	for range cells {
		if stored := expect(t, a, <-ids, schema.StatusOK); slices.Contains(stored.Omitted, "stdout") && stored.StdoutDroppedBytes == megabyte {
			trimmed++
		}
	}
	if trimmed == 0 || trimmed == cells {
		t.Errorf("%d of %d results were stored without their output", trimmed, cells)
	}
	storesAResult(t, b)
}

func TestQueuedJobsCountAgainstTheShareAndWaitForIt(t *testing.T) {
	t.Parallel()
	a, b := twoTenants(t, "max_store_mb = 4\nmax_running = 1")
	holder, err := a.CreateSession(t.Context(), schema.SessionRequest{})
	check(t, err)
	var ids []string
	for range 12 {
		ids = append(ids, submit(t, a, printing(megabyte)))
	}
	large := schema.Request{Command: []string{"true"}, Stdin: strings.Repeat("x", 3*mib)}
	waiting := submit(t, a, large)
	_, err = a.Submit(t.Context(), large)
	refused(t, err, schema.CodeQueueFull)
	_, err = a.Cancel(t.Context(), waiting)
	check(t, err)
	eventually(t, "a canceled job's room is free", func() bool { _, err := a.Submit(t.Context(), large); return err == nil })
	large.Stdin += large.Stdin
	_, err = a.Submit(t.Context(), large)
	refused(t, err, schema.CodeTooLarge)

	hasty := submit(t, a, schema.Request{Code: "1", QueueTimeoutMS: 4000})
	check(t, holder.Delete(t.Context()))
	expect(t, a, ids[4], schema.StatusOK)
	// On a slow machine it expires before the results have filled the share.
	if reason := expect(t, a, hasty, schema.StatusExpired).Reason; !strings.Contains(reason, "max_store_mb") && !strings.Contains(reason, "max_running") {
		t.Errorf("the reason is %q", reason)
	}
	storesAResult(t, b)
	if last, err := a.Result(t.Context(), ids[len(ids)-1]); err != nil || last.Status != schema.StatusQueued {
		t.Errorf("the last job is %s, with error %v", last.Status, err)
	}
}

func TestAShareOutlastsItsDispatcherAndEndsWithTheResults(t *testing.T) {
	t.Parallel()
	bus, policy := fleettest.NATS(t), fleettest.PolicyFile(t, tenantBlock("a", "max_store_mb = 1"))
	start := func(ttl string) (*fleettest.Fleet, *client.Client) {
		fleet := fleettest.Dispatcher(t, bus, "--config", policy, "--result-ttl", ttl)
		return fleet, connect(t, fleet.URL, client.WithAPIKey("a-key"))
	}
	accepts := func(c *client.Client) bool {
		_, err := c.Submit(t.Context(), python(""))
		return !is(err, schema.CodeQueueFull)
	}
	fleet, a := start("1h")
	fleettest.Worker(t, bus)
	expect(t, a, submit(t, a, printing(2*megabyte)), schema.StatusOK)
	fleet.Stop()
	fleet, a = start("1h")
	eventually(t, "a new dispatcher refuses the tenant", func() bool { return !accepts(a) })
	fleet.Stop()
	_, a = start("3s")
	eventually(t, "the tenant runs jobs again", func() bool {
		result, _ := a.Run(t.Context(), schema.Request{Code: "1", QueueTimeoutMS: 5000})
		return result.Status == schema.StatusOK
	})
}
