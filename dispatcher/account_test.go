package dispatcher

import (
	"testing"
	"time"

	"github.com/sandfleet/sandfleet/internal/queue"
)

func TestACountThatMayBeBehindDoesNotMakeRoom(t *testing.T) {
	for name, c := range map[string]struct {
		read     queue.LaneState
		settles  time.Duration
		estimate int64
		doubted  bool
	}{
		"it has every job":           {queue.LaneState{Waiting: 3}, time.Hour, 3, false},
		"it lacks the newest":        {queue.LaneState{Waiting: 2}, time.Hour, 3, true},
		"a worker took one":          {queue.LaneState{Waiting: 2, Delivered: 1}, time.Hour, 2, false},
		"one was canceled":           {queue.LaneState{Waiting: 2}, -time.Hour, 2, false},
		"another dispatcher has one": {queue.LaneState{Waiting: 4}, time.Hour, 4, false},
	} {
		a := newAccount()
		for range 3 {
			a.expect()()
		}
		a.settled = time.Now().Add(c.settles)
		if doubt := a.update([]queue.LaneState{c.read}, a.now()); a.estimate() != c.estimate || doubt > 0 != c.doubted {
			t.Errorf("%s: the estimate is %d, in doubt for %v", name, a.estimate(), doubt)
		}
	}
}

func TestACountKeepsALaneThatWasOpenedMeanwhile(t *testing.T) {
	a, closed, opened := newAccount(), queue.Lane{Partition: 0}, queue.Lane{Partition: 1}
	a.opened[closed], a.lanes[closed] = 0, queue.LaneState{Lane: closed}
	before := a.now()
	a.opened[opened], a.lanes[opened] = 0, queue.LaneState{Lane: opened, Waiting: 2}
	a.update(nil, before)
	if known := a.known(); len(known) != 1 || len(a.opened) != 1 || known[opened].Waiting != 2 || a.estimate() != 2 {
		t.Errorf("the next count reads %v, and the estimate is %d", known, a.estimate())
	}
}
