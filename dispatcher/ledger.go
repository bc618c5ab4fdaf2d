package dispatcher

import (
	"sync"
	"time"

	"github.com/sandfleet/sandfleet/dispatcher/internal/door"
	"github.com/sandfleet/sandfleet/internal/queue"
	"github.com/sandfleet/sandfleet/schema"
)

// ledger is the latest that this dispatcher has read of each session's record.
// It may be behind, so it only says where to look first.
type ledger struct {
	mu sync.Mutex
	// records keep no more of their Info than its times, and a door's token.
	records map[string]queue.SessionRecord
}

func (l *ledger) note(record queue.SessionRecord) {
	l.mu.Lock()
	defer l.mu.Unlock()
	switch id := record.Ref.ID; {
	case record.State == queue.SessionAbsent, record.State == queue.SessionEnded:
		delete(l.records, id)
	case record.Follows(l.records[id]):
		token := record.Info.Metadata[door.TokenKey]
		if record.Info = (schema.Session{CreatedAt: record.Info.CreatedAt, ExpiresAt: record.Info.ExpiresAt}); token != "" && len(token) <= mostTokenBytes {
			record.Info.Metadata = map[string]string{door.TokenKey: token}
		}
		l.records[id] = record
	}
}

func (l *ledger) owner(id string) string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.records[id].Owner
}

func (l *ledger) tenant(id string) string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.records[id].Ref.Tenant
}

func (l *ledger) snapshot(id string) string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.records[id].Saved.ID
}

func (l *ledger) find(matches func(queue.SessionRecord) bool) (found []queue.SessionRef) {
	l.each(func(record queue.SessionRecord) {
		if matches(record) {
			found = append(found, record.Ref)
		}
	})
	return found
}

func (l *ledger) each(visit func(queue.SessionRecord)) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, record := range l.records {
		visit(record)
	}
}

const mostTokenBytes = 128

type heldToken struct {
	session, token string
	since          time.Time
}

func (l *ledger) tokens() (all []heldToken) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for id, record := range l.records {
		if token := record.Info.Metadata[door.TokenKey]; token != "" {
			all = append(all, heldToken{id, token, record.Info.CreatedAt})
		}
	}
	return all
}

func (l *ledger) forget() {
	l.mu.Lock()
	defer l.mu.Unlock()
	clear(l.records)
}
