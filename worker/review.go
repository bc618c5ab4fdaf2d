//go:build linux

package worker

import (
	"errors"
	"fmt"
	"time"

	"github.com/sandfleet/sandfleet/internal/imagestore"
	"github.com/sandfleet/sandfleet/internal/queue"
	"github.com/sandfleet/sandfleet/schema"
)

const maxAttempts = 3

// loadRecord reads what became of the job's earlier deliveries, and returns
// false if the job is to be left to another worker. A first delivery costs no read.
func (w *Worker) loadRecord(t *task) bool {
	var err error
	if (!t.First || t.Handed || t.Moved) && t.Err == nil {
		t.record, err = w.queue.Results.Record(w.life, t.Ref())
	}
	if errors.Is(t.Err, queue.ErrNewer) || err != nil {
		w.log.Warn("left a job for another worker", "id", t.ID, "error", errors.Join(t.Err, err))
		return false
	}
	if t.record.State == queue.Unrecorded && !t.First && !t.RecordsFirstStart() {
		t.record.State, t.record.Attempts = queue.Started, 1
	}
	return t.record.State != queue.Started || !w.runsElsewhere(t)
}

// reasonNotToStart returns the result of a job that no worker may start, and
// otherwise an empty status.
func (t *task) reasonNotToStart() (schema.Status, string) {
	switch r := t.record; {
	case t.Err != nil:
		return schema.StatusLost, "its stored request cannot be read"
	case r.State == queue.Started && t.Once:
		return schema.StatusLost, queue.ReasonOnce
	case r.Attempts-r.Excused >= maxAttempts:
		return schema.StatusLost, fmt.Sprintf("all %d attempts failed; in the last, %s", maxAttempts, r.Fault)
	case r.Attempts == 0 && time.Now().After(t.Deadline):
		return schema.StatusExpired, r.WhyExpired()
	}
	return "", ""
}

// lacksTenant goes by the policy only where the dispatcher is in this process, and so has the same.
// A worker by itself needs the file just for networks, and may have an older one.
func (w *Worker) lacksTenant(name string) bool {
	if !w.queue.InProcess() || name == imagestore.Fleet {
		return false
	}
	tenants := w.policy.Load().Tenants
	_, has := tenants[name]
	return !has && len(tenants) > 0
}

// runsElsewhere finds out what became of the attempt on record. A lease also
// lapses when NATS was away, and then the job still runs.
func (w *Worker) runsElsewhere(t *task) bool {
	question, wait := queue.Question{Ref: t.Ref(), Verb: queue.Running}, queue.Heartbeat/2
	if !t.Once && t.record.Instance != "" {
		// A job has few attempts left by now, so a slow worker is worth waiting for.
		question.Starter, wait = t.record.Instance, 2*queue.Heartbeat
	}
	status, _ := w.queue.Workers.Ask(w.life, question, wait)
	if status == schema.StatusQueued {
		// Its worker lives. NATS stored the claim but did not say so, and nothing ran.
		t.record.Excused++
	}
	t.record.Fault = "its worker stopped answering"
	return status == schema.StatusRunning
}

func (w *Worker) answer(question queue.Question) schema.Status {
	if question.Verb == queue.Offers && w.offers(question) {
		return schema.StatusOK
	}
	status := w.executions.answer(question)
	if status == "" && question.Starter == w.instance {
		return schema.StatusQueued
	}
	return status
}
