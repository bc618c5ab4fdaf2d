package launch

import (
	"fmt"

	"github.com/sandfleet/sandfleet/schema"
)

// CheckWorkers returns nil if at least that many workers take jobs, and else why not.
func CheckWorkers(fleet schema.Fleet, workers int) error {
	ready, problems := 0, ""
	for _, w := range fleet.Workers {
		takesJobs := !w.Draining && len(w.Pools)+len(w.Catalogue) > 0
		for _, pool := range w.Pools {
			if pool.Problem != "" {
				takesJobs, problems = false, fmt.Sprintf("%s; %s: %s", problems, w.Name, pool.Problem)
			}
		}
		for _, pool := range w.Catalogue {
			if pool.Problem != "" {
				takesJobs, problems = false, fmt.Sprintf("%s; %s: %s", problems, w.Name, pool.Problem)
			}
		}
		if takesJobs {
			ready++
		}
	}
	if ready < workers {
		return fmt.Errorf("%d of %d workers take jobs%s", ready, workers, problems)
	}
	return nil
}
