package budget

import (
	"os"
	"runtime/debug"
	"sync"
	"time"
)

const (
	// heavy is how much must be held before the collector is hurried.
	heavy = 8 << 20
	// hurriedPercent takes the place of GOGC, whose 100 would let garbage double the budget.
	hurriedPercent = 15
	// calm is how long after the last heavy load the collector is left alone again.
	calm = 2 * time.Second
)

// collector keeps the process's heap close to what its budgets hold. Bodies have
// no pointers in them, so they add little to the cost of a collection.
var collector = &pacing{untouched: os.Getenv("GOGC") != ""}

type pacing struct {
	untouched bool

	mu sync.Mutex
	// garbage counts the bytes given back since the last collection that prepare made.
	held, garbage int64
	// relax is nil unless the collector is hurried.
	relax *time.Timer
}

func (p *pacing) note(change int64) {
	if change == 0 || p.untouched {
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.held, p.garbage = p.held+change, p.garbage+max(-change, 0)
	if p.held < heavy && p.held-change < heavy {
		return
	}
	if p.relax != nil {
		p.relax.Reset(calm)
		return
	}
	usual := debug.SetGCPercent(hurriedPercent)
	p.relax = time.AfterFunc(calm, func() { p.settle(usual) })
}

func (p *pacing) settle(percent int) {
	p.mu.Lock()
	over := p.held < heavy && p.relax != nil
	if over {
		p.relax, p.garbage = nil, 0
		debug.SetGCPercent(percent)
	}
	p.mu.Unlock()
	if over {
		debug.FreeOSMemory()
	}
}

// prepare frees the bodies that are done with, so that a large new one can take their place.
func (p *pacing) prepare(bytes int64) {
	p.mu.Lock()
	due := bytes >= heavy && p.garbage >= heavy
	if due {
		p.garbage = 0
	}
	p.mu.Unlock()
	if due {
		debug.FreeOSMemory()
	}
}
