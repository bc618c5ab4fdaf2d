package vminit

import (
	"context"
	"fmt"

	"github.com/hashicorp/go-hclog"

	"github.com/sandfleet/sandfleet/worker/internal/cage"
	"github.com/sandfleet/sandfleet/worker/internal/guest"
)

var templates = []guest.Template{guest.Plain, guest.Data}

// prepare builds a cage for each template, as the process tier does, with an
// interpreter waiting in it. A copy of the VM uses one and leaves the other asleep;
// forking after the restore would cost every copy the time and the pages.
// The host holds the deadline, and the VM's end frees everything.
func prepare(runtime guest.Runtime) (map[guest.Template]*guest.Runner, error) {
	ctx := context.Background()
	log := hclog.New(&hclog.LoggerOptions{Name: "sandfleet-init", Level: hclog.Warn, DisableTime: true})
	host, err := cage.Open(ctx, cage.Config{Root: imageDir, Runtime: runtime, Name: "sandbox", Log: log})
	if err != nil {
		return nil, err
	}
	if withheld := host.Warnings(); len(withheld) > 0 {
		return nil, fmt.Errorf("the guest kernel lacks what a sandbox needs: %q", withheld)
	}
	runners := map[guest.Template]*guest.Runner{}
	for _, template := range templates {
		box, err := host.New(ctx, nil)
		if err != nil {
			return nil, err
		}
		runners[template] = guest.NewRunner(box, runtime)
		if err := runners[template].Prepare(ctx, template); err != nil {
			return nil, err
		}
	}
	return runners, nil
}
