package queue

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/sandfleet/sandfleet/schema"
)

// endedFor is how long the record of an ended session stays.
const endedFor = 30 * time.Second

// Sessions holds one SessionRecord for each session that lasts.
type Sessions struct{ store *store }

func (r SessionRef) subject() string { return subject("sessions", r.Tier, r.Tenant, r.ID) }

// Record returns a session's record, whose state may be SessionAbsent.
func (s Sessions) Record(ctx context.Context, ref SessionRef) (SessionRecord, error) {
	msg, err := Retry(ctx, func() (*jetstream.RawStreamMsg, error) {
		msg, err := s.store.last(ctx, sessionsStream(ref.Tier), ref.subject())
		if errors.Is(err, jetstream.ErrStreamNotFound) {
			return nil, nil // The fleet has never served the tier.
		}
		return msg, err
	})
	if msg == nil {
		return SessionRecord{Ref: ref}, err
	}
	return decodeSession(msg.Subject, msg.Sequence, msg.Data)
}

// Write stores what a transition returned, if the record that it began with is
// still the session's. It returns the record as it now is, and whether that is
// next. After an error, next may have been stored all the same.
func (s Sessions) Write(ctx context.Context, next SessionRecord) (now SessionRecord, won bool, err error) {
	if next.illegal != "" {
		return next, false, fmt.Errorf("session %s cannot go %s", next.Ref.ID, next.illegal)
	}
	next.Nonce = randomHex(16)
	options := []jetstream.PublishOpt{jetstream.WithExpectLastSequencePerSubject(next.seq)}
	if next.State == SessionEnded {
		options = append(options, jetstream.WithMsgTTL(endedFor))
	}
	next.seq, err = s.store.publish(ctx, &nats.Msg{Subject: next.Ref.subject(), Data: next.encode()}, options...)
	if errors.Is(err, errConflict) {
		now, err = s.Record(ctx, next.Ref)
		return now, err == nil && now.Nonce == next.Nonce, err
	}
	return next, err == nil, err
}

// List returns a tenant's records on a tier, or with "*" every tenant's.
func (s Sessions) List(ctx context.Context, tier schema.Tier, tenant string) ([]SessionRecord, error) {
	written, _, _, err := s.scan(ctx, tier, tenant, 0)
	// A record that changed during the scan was met twice.
	var list []SessionRecord
	at := map[string]int{}
	for _, record := range written {
		if i, seen := at[record.Ref.ID]; seen {
			list[i] = record
		} else {
			at[record.Ref.ID], list = len(list), append(list, record)
		}
	}
	return list, err
}

// Since returns a tier's records that were written after a mark, in the order of
// writing, and the mark for the next call. The first mark is zero. Newer is set if some were of a later release.
func (s Sessions) Since(ctx context.Context, tier schema.Tier, mark uint64) (records []SessionRecord, next uint64, newer bool, err error) {
	return s.scan(ctx, tier, "*", mark)
}

func (s Sessions) scan(ctx context.Context, tier schema.Tier, tenant string, after uint64) (records []SessionRecord, last uint64, newer bool, err error) {
	last, err = s.store.scan(ctx, sessionsStream(tier), subject("sessions", tier, tenant, "*"), after, func(msg *jetstream.RawStreamMsg) error {
		record, err := decodeSession(msg.Subject, msg.Sequence, msg.Data)
		if newer = newer || errors.Is(err, ErrNewer); err == nil {
			records = append(records, record)
		}
		return err
	})
	return records, last, newer, err
}

// decodeSession takes the session's name from the subject, which permissions protect.
func decodeSession(subject string, seq uint64, data []byte) (record SessionRecord, err error) {
	tokens := strings.Split(subject, ".")
	if len(tokens) != 5 {
		return record, ErrFormat
	}
	ref, ok := ParseSession(tokens[3], tokens[4])
	if !ok || string(ref.Tier) != tokens[2] {
		return record, ErrFormat
	}
	record.Ref, record.seq = ref, seq
	if _, err = unpack(data, &record); err == nil && record.Owner != "" && !instanceName.MatchString(record.Owner) {
		err = ErrFormat
	}
	if record.Info.ID != "" && record.Ports.Token != "" {
		record.Info.PortToken, record.Info.Ports = record.Ports.Token, record.Ports.Settings
	}
	if known := record.encode(); err == nil && !bytes.Equal(known, data) {
		record.unknown = membersOf(data)
		for name := range membersOf(known) {
			delete(record.unknown, name)
		}
	}
	return record, err
}

func (r SessionRecord) encode() []byte {
	format := Format3
	r.Ports = recordedPorts{r.Info.PortToken, r.Info.Ports}
	if NeedsFormat6(r.Info.Egress, r.Info.PauseAfterMS, r.Info.PauseFilesOnly) {
		format = Format6
	} else if r.Pin.Set() {
		format = Format4
	}
	known := format.pack(r, nil)
	if len(r.unknown) == 0 {
		return known
	}
	all := maps.Clone(r.unknown)
	maps.Copy(all, membersOf(known))
	return format.pack(all, nil)
}

// membersOf takes a message that is known to be readable.
func membersOf(data []byte) (members map[string]json.RawMessage) {
	_, _ = unpack(data, &members)
	return members
}
