package dispatcher

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/sandfleet/sandfleet/internal/queue"
	"github.com/sandfleet/sandfleet/schema"
)

// rescanEvery is how often sheets are sought whose announcement was missed.
const rescanEvery = time.Minute

// holdings knows what each tenant's results and waiting jobs take of the store.
type holdings struct {
	mu      sync.Mutex
	sheets  map[string]queue.Sheet
	results map[holder]int64
	// queued holds this dispatcher's jobs that no worker has been seen to take.
	queued map[string]map[queue.Lane]*queuedJobs

	// Only follow uses the rest.
	marks      map[schema.Tier]uint64
	connection uint64
	scanned    time.Time
}

// holder is a tenant within one of NATS's accounts.
type holder struct {
	tenant  string
	account schema.Tier
}

type queuedJobs struct {
	jobs  []queuedJob
	bytes int64
	// seen is how many of them there were when the lane was last read, and waiting how many it had in all.
	seen, waiting int64
}

type queuedJob struct {
	seq   uint64
	bytes int64
}

func newHoldings() *holdings {
	return &holdings{sheets: map[string]queue.Sheet{}, results: map[holder]int64{}, queued: map[string]map[queue.Lane]*queuedJobs{}}
}

// note takes a sheet, and returns how many bytes it adds.
func (h *holdings) note(sheet queue.Sheet) (added int64) {
	h.mu.Lock()
	defer h.mu.Unlock()
	old := h.sheets[sheet.Name]
	if sheet.Seq <= old.Seq {
		return 0
	}
	h.sheets[sheet.Name] = sheet
	return h.count(sheet, 1) + h.count(old, -1)
}

func (h *holdings) count(sheet queue.Sheet, sign int64) (sum int64) {
	for tenant, bytes := range sheet.Bytes {
		bytes = sign * min(max(bytes, 0), 1<<50)
		who := holder{tenant, sheet.Account}
		if h.results[who] += bytes; h.results[who] == 0 {
			delete(h.results, who)
		}
		sum += bytes
	}
	return sum
}

// follow reads the sheets at first, after a reconnection and now and then, and drops those that have expired.
func (h *holdings) follow(ctx context.Context, q *queue.Queue, tiers []schema.Tier, ttl time.Duration) {
	if now := q.Connections(); now != h.connection {
		h.connection, h.marks = now, map[schema.Tier]uint64{}
	}
	due := time.Since(h.scanned) > rescanEvery
	if due {
		h.scanned = time.Now()
	}
	for _, tier := range tiers {
		if mark, known := h.marks[tier]; due || !known {
			if mark, err := q.Results.Sheets(ctx, tier, mark, func(sheet queue.Sheet) { h.note(sheet) }); err == nil {
				h.marks[tier] = mark
			}
		}
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	for name, sheet := range h.sheets {
		if ttl > 0 && time.Since(sheet.Written) > ttl {
			h.count(sheet, -1)
			delete(h.sheets, name)
		}
	}
}

// enqueued counts a job until a worker has been seen to take it.
func (h *holdings) enqueued(job *queue.Job, bytes int64) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.queued[job.Lane.Tenant] == nil {
		h.queued[job.Lane.Tenant] = map[queue.Lane]*queuedJobs{}
	}
	lanes := h.queued[job.Lane.Tenant]
	if lanes[job.Lane] == nil {
		lanes[job.Lane] = &queuedJobs{}
	}
	q := lanes[job.Lane]
	q.jobs, q.bytes = append(q.jobs, queuedJob{job.Seq, bytes}), q.bytes+bytes
}

// withdrawn stops counting a job that no worker will take.
func (h *holdings) withdrawn(job *queue.Job) {
	h.mu.Lock()
	defer h.mu.Unlock()
	q := h.queued[job.Lane.Tenant][job.Lane]
	if q == nil {
		return
	}
	if i := slices.IndexFunc(q.jobs, func(j queuedJob) bool { return j.seq == job.Seq }); i >= 0 {
		if int64(i) < q.seen {
			q.seen, q.waiting = q.seen-1, max(q.waiting-1, 0)
		}
		q.bytes -= q.jobs[i].bytes
		if q.jobs = slices.Delete(q.jobs, i, i+1); len(q.jobs) == 0 {
			delete(h.queued[job.Lane.Tenant], job.Lane)
		}
	}
}

// surveyed takes the state of lanes. Unless it is fresh, it may lack the latest jobs.
func (h *holdings) surveyed(lanes map[queue.Lane]queue.LaneState, fresh bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for lane, state := range lanes {
		q := h.queued[lane.Tenant][lane]
		if q == nil {
			continue
		}
		q.jobs = slices.DeleteFunc(q.jobs, func(job queuedJob) bool {
			if job.seq <= state.Delivered {
				q.bytes -= job.bytes
			}
			return job.seq <= state.Delivered
		})
		if q.seen, q.waiting = int64(len(q.jobs)), state.Waiting; q.seen == 0 {
			delete(h.queued[lane.Tenant], lane)
		} else if !fresh {
			q.waiting = max(q.waiting, q.seen)
		}
	}
}

// of returns the bytes of a tenant's results, and of its waiting jobs. Those
// that other dispatchers queued are taken to be as large as this one's.
func (h *holdings) of(who holder) (results, queued int64) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for lane, q := range h.queued[who.tenant] {
		if own := int64(len(q.jobs)); who.account == "" || who.account == lane.Tier {
			queued += q.bytes / own * (q.waiting + own - q.seen)
		}
	}
	return h.results[who], queued
}
