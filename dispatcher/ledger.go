package dispatcher

import (
	"sync"

	"github.com/sandfleet/sandfleet/internal/queue"
	"github.com/sandfleet/sandfleet/schema"
)

// ledger is the latest that this dispatcher has read of each session's record.
// It may be behind, so it only says where to look first.
type ledger struct {
	mu sync.Mutex
	// records keep no more of their Info than ExpiresAt.
	records map[string]queue.SessionRecord
}

func (l *ledger) note(record queue.SessionRecord) {
	l.mu.Lock()
	defer l.mu.Unlock()
	switch id := record.Ref.ID; {
	case record.State == queue.SessionAbsent, record.State == queue.SessionEnded:
		delete(l.records, id)
	case record.Follows(l.records[id]):
		record.Info = schema.Session{ExpiresAt: record.Info.ExpiresAt}
		l.records[id] = record
	}
}

func (l *ledger) owner(id string) string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.records[id].Owner
}

func (l *ledger) snapshot(id string) string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.records[id].Saved.ID
}

func (l *ledger) find(matches func(queue.SessionRecord) bool) (found []queue.SessionRef) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, record := range l.records {
		if matches(record) {
			found = append(found, record.Ref)
		}
	}
	return found
}

func (l *ledger) forget() {
	l.mu.Lock()
	defer l.mu.Unlock()
	clear(l.records)
}
