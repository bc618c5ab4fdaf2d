package dispatcher

import "context"

func (g gate) Ready(context.Context) error {
	switch {
	case g.d.draining.Load():
		return unavailable("the dispatcher is shutting down")
	case !g.d.queue.Connected():
		return unavailable("the dispatcher cannot reach NATS")
	case g.d.backlog.failures.Load() >= 3:
		return unavailable("NATS is there but its streams do not answer, as when a cluster has lost its majority")
	}
	if err := g.d.served.ready(); err != nil {
		return err
	}
	for _, tier := range g.d.o.Require {
		if problem := g.d.roster.problem(tier); problem != "" {
			return unavailable("the %s tier is not ready: %s", tier, problem)
		}
		if !g.d.served.current(tier) {
			return unavailable("the %s tier's queue is being created", tier)
		}
	}
	return nil
}
