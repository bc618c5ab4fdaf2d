package main

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/sandfleet/sandfleet/internal/queue"
	"github.com/sandfleet/sandfleet/schema"
)

const (
	minAccountsMB = 64
	// seatsBytes is the memory that one copy of an account's seats and leases may take.
	seatsBytes = 16 << 20

	accountsAdvice = "Give dispatchers the user " + queue.FleetUser + ". A fleet that has run without accounts finds none of its jobs, results,\n" +
		"sessions, snapshots or images in them: first save those with `sandfleet nats-backup`, as docs/nats.md describes.\n"
)

// accountFlags say how much NATS can store.
type accountFlags struct{ storeMB, replicas int64 }

func (f accountFlags) check() error {
	if f.storeMB < minAccountsMB || f.storeMB > 1<<30 {
		return fmt.Errorf("--accounts needs --max-store-mb, each server's max_file_store in MiB, from %d to %d", minAccountsMB, 1<<30)
	}
	if f.replicas < 1 || f.replicas > 5 {
		return errors.New("--accounts needs --replicas, from 1 to 5: 3 for a cluster, and 1 for a server that stands alone")
	}
	return nil
}

// tierBytes leaves a sixteenth of the store free, and a thirty-second to the shared streams. NATS
// counts an account's copies only on the servers that are up, so one tier may for a time take more.
func (f accountFlags) tierBytes(tiers int) int64 {
	majority := f.replicas/2 + 1
	return f.storeMB << 20 / 32 * 29 * majority / (int64(tiers-1)*majority + f.replicas)
}

// accounts returns a block with one for the fleet and its tenants, and one for each tier.
// A dispatcher joins them all, so a tier with no workers has one too.
func (f accountFlags) accounts(tiers []schema.Tier, tenants []string, partitions int) string {
	var text strings.Builder
	account := func(name string, bytes int64, users []natsUser) {
		fmt.Fprintf(&text, "  %s {\n    jetstream { max_file: %d, max_mem: %d }\n%s  }\n", name, bytes*f.replicas, seatsBytes*f.replicas, usersBlock(users, "    "))
	}
	text.WriteString("# " + strings.ReplaceAll(strings.TrimSpace(accountsAdvice), "\n", "\n# ") + "\naccounts {\n")
	account("SANDFLEET", f.storeMB<<20/32, append([]natsUser{dispatcherUser(queue.FleetGrant(tenants))}, tenantUsers(tenants)...))
	for _, tier := range schema.Tiers() {
		bytes, users := f.storeMB<<20/256, []natsUser{dispatcherUser(queue.TierGrant(tier, partitions))}
		if slices.Contains(tiers, tier) {
			bytes, users = f.tierBytes(len(tiers)), append(users, workerUser(tier, partitions))
		}
		account("SANDFLEET_"+strings.ToUpper(string(tier)), bytes, users)
	}
	return text.String() + "}\n"
}
