//go:build linux

package worker

import (
	"maps"
	"math"
	"sync"
	"time"

	"github.com/sandfleet/sandfleet/internal/queue"
)

// rooms holds what each dispatcher last said of the tenants that are near the end of their part of the store.
type rooms struct {
	mu   sync.Mutex
	told map[string]toldRooms
}

type toldRooms struct {
	bytes map[string]int64
	at    time.Time
}

// note returns whether any tenant has had, or now has, no room.
func (r *rooms) note(notice queue.Rooms) (matters bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.told == nil {
		r.told = map[string]toldRooms{}
	}
	for _, told := range r.told {
		for _, bytes := range told.bytes {
			matters = matters || bytes <= 0
		}
	}
	maps.DeleteFunc(r.told, func(_ string, told toldRooms) bool { return time.Since(told.at) > queue.Lease })
	r.told[notice.From] = toldRooms{notice.Bytes, time.Now()}
	return matters
}

// spend takes bytes from a tenant's room, and reports whether it had any.
func (r *rooms) spend(tenant string, bytes int64) (had bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	least := int64(math.MaxInt64)
	for _, told := range r.told {
		if room, bounded := told.bytes[tenant]; bounded && time.Since(told.at) <= queue.Lease {
			least, told.bytes[tenant] = min(least, room), room-bytes
		}
	}
	return least > 0
}

func (r *rooms) has(tenant string) bool { return r.spend(tenant, 0) }

// noteRooms resumes pulls for a tenant that has room again.
func (w *Worker) noteRooms(notice queue.Rooms) {
	if w.scheduler.rooms.note(notice) {
		w.scheduler.poolReady()
	}
}
