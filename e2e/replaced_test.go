//go:build linux

package e2e

import (
	"os"
	"os/exec"
	"testing"

	"github.com/sandfleet/sandfleet/e2e/fleettest"
	"github.com/sandfleet/sandfleet/internal/hosttest"
	"github.com/sandfleet/sandfleet/schema"
	"github.com/sandfleet/sandfleet/vmimages"
)

func TestAWorkerOutlivesItsBinary(t *testing.T) {
	t.Parallel()
	for _, tier := range schema.Tiers() {
		t.Run(string(tier), func(t *testing.T) {
			t.Parallel()
			args := []string{"--tiers", string(tier), "--vmm", "qemu"}
			if tier != schema.TierProcess {
				hosttest.Long(t)
				store, err := vmimages.OpenStore()
				check(t, err)
				hosttest.Need(t, failure(store.Get("base")))
				args = append(args, "--image", "base")
			}
			if tier == schema.TierContainer {
				hosttest.Need(t, failure(exec.LookPath("containerd")))
			}
			bus := fleettest.NATS(t)
			c := connect(t, fleettest.Dispatcher(t, bus).URL)
			release, binary := fleettest.Copy(t)
			release.Worker(t, bus, args...)
			awaitTier(t, c, tier)
			check(t, os.Remove(binary))
			check(t, os.WriteFile(binary, []byte("#!/bin/false\n"), 0o755))

			// A microVM of another size needs a boot.
			limits := schema.Limits{TimeoutMS: 600_000, MemoryMB: 600}
			expectWord(t, c.Run, schema.Request{Tier: tier, Code: "print('job', end='')", Limits: limits}, "job")
			s := open(t, c, schema.SessionRequest{Tier: tier, Limits: limits})
			mark(t, s, "kept")
			pause(t, s)
			expectMark(t, s, "kept")
		})
	}
}
