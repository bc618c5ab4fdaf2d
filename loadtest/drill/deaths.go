package main

import (
	"sync"
	"time"
)

// deaths remembers the faults that may cost a session its unsaved work. Taking a
// NATS server away counts for every worker, since any lease may run out meanwhile.
type deaths struct {
	mu  sync.Mutex
	all []death
}

type death struct {
	victim *node
	// over is zero until the fleet is whole again.
	over time.Time
}

func (d *deaths) strike(victim *node) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.all = append(d.all, death{victim: victim})
}

func (d *deaths) end(at time.Time) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for i := range d.all {
		if d.all[i].over.IsZero() {
			d.all[i].over = at
		}
	}
}

// since reports whether the worker that gave an answer may have died after that.
func (d *deaths) since(last answer) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, each := range d.all {
		hit := each.victim.name == last.worker || each.victim.role == natsServer
		if hit && (each.over.IsZero() || each.over.After(last.at)) {
			return true
		}
	}
	return false
}
