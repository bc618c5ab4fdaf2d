package vminit

import (
	"context"
	"fmt"

	"github.com/hashicorp/go-hclog"

	"github.com/sandfleet/sandfleet/worker/internal/cage"
	"github.com/sandfleet/sandfleet/worker/internal/guest"
)

// prepare builds the same cage as the process tier does, with an interpreter
// waiting in it. The host holds the deadline, and the VM's end frees everything.
func prepare(runtime guest.Runtime) (*guest.Runner, error) {
	ctx := context.Background()
	log := hclog.New(&hclog.LoggerOptions{Name: "sandfleet-init", Level: hclog.Warn, DisableTime: true})
	host, err := cage.Open(ctx, cage.Config{Root: imageDir, Runtime: runtime, Name: "sandbox", Log: log})
	if err != nil {
		return nil, err
	}
	if withheld := host.Warnings(); len(withheld) > 0 {
		return nil, fmt.Errorf("the guest kernel lacks what a sandbox needs: %q", withheld)
	}
	if err := host.Warm(ctx, guest.Data); err != nil {
		return nil, err
	}
	box, err := host.New(ctx, nil)
	if err != nil {
		return nil, err
	}
	runner := guest.NewRunner(box, runtime)
	return runner, runner.Prepare(ctx, guest.Plain)
}
