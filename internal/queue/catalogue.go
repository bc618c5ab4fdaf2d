package queue

import (
	"context"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/sandfleet/sandfleet/schema"
)

// DeletedFor is how long the entry of a deleted name stays, to tell those who follow the catalogue.
const DeletedFor = 10 * time.Minute

// Catalogue holds one Entry for each name. Only dispatchers can reach it.
type Catalogue struct{ store *store }

// Entry says which image a name of its Owner's stands for.
type Entry struct {
	Name string `json:"name"`
	Pin
	// Tier is where it was stored. Other tiers get copies as they need them.
	Tier schema.Tier `json:"tier,omitempty"`
	// Holds has the ids of the snapshots in which its build's steps are cached, and
	// Builder the tenant in whose scope those lie.
	Holds   []string `json:"holds,omitempty"`
	Builder string   `json:"builder,omitempty"`

	// The rest is as in schema.Image.
	Languages schema.LanguageSet `json:"languages,omitzero"`
	WorkDir   string             `json:"work_dir,omitempty"`
	SizeBytes int64              `json:"size_bytes,omitempty"`
	Source    string             `json:"source,omitempty"`
	Labels    map[string]string  `json:"labels,omitempty"`
	CreatedAt time.Time          `json:"created_at,omitzero"`
}

// Deleted reports whether the name stands for nothing.
func (e Entry) Deleted() bool { return !e.Set() }

func entrySubject(owner, name string) string {
	return "sandfleet.images." + owner + "." + digest(name)[:32]
}

// Put replaces a name's entry. One with no digest deletes the name.
func (c Catalogue) Put(ctx context.Context, e Entry) error {
	// A rollup removes the last entry for good, even if this one expires.
	msg := &nats.Msg{
		Subject: entrySubject(e.Owner, e.Name), Data: Format4.pack(e, nil),
		Header: nats.Header{jetstream.MsgRollup: {jetstream.MsgRollupSubject}},
	}
	var options []jetstream.PublishOpt
	if e.Deleted() {
		options = append(options, jetstream.WithMsgTTL(DeletedFor))
	}
	_, err := c.store.publish(ctx, msg, options...)
	return err
}

// Since returns the entries that were written after a mark, in the order of writing, and the
// mark for the next call. The first mark is zero. Unread counts those of a later release.
func (c Catalogue) Since(ctx context.Context, mark uint64) (entries []Entry, next uint64, unread int, err error) {
	next, err = c.store.scan(ctx, imagesStream, "sandfleet.images.*.*", mark, func(msg *jetstream.RawStreamMsg) error {
		var e Entry
		_, err := unpack(msg.Data, &e)
		if err == nil {
			entries = append(entries, e)
		} else {
			unread++
		}
		return err
	})
	return entries, next, unread, err
}

// Extent returns when the catalogue was made, and its highest mark. Those tell one from another.
func (c Catalogue) Extent(ctx context.Context) (created time.Time, last uint64, err error) {
	stream, err := Retry(ctx, func() (jetstream.Stream, error) {
		ctx, cancel := context.WithTimeout(ctx, requestTimeout)
		defer cancel()
		return c.store.js.Stream(ctx, imagesStream)
	})
	if err != nil {
		return time.Time{}, 0, err
	}
	return stream.CachedInfo().Created, stream.CachedInfo().State.LastSeq, nil
}

// Making says that an image is being made, from what may no longer have a name.
type Making struct {
	Tenant string    `json:"tenant"`
	Since  time.Time `json:"since"`
}

// The leases on what is being made lie among the seats, under a name that no tenant can have.
func makingSubject(id string) string { return seatSubject("_making", id) }

// Announce lists a tenant among InTheMaking, until a Lease after ctx has ended.
func (c Catalogue) Announce(ctx context.Context, tenant string) {
	msg := &nats.Msg{Subject: makingSubject(randomHex(16)), Data: pack(Making{tenant, time.Now()}, nil)}
	for ok := true; ok; ok = Sleep(ctx, Heartbeat) {
		_, _ = c.store.publish(ctx, msg) // The next may work.
	}
}

// InTheMaking returns what all dispatchers have announced.
func (c Catalogue) InTheMaking(ctx context.Context) (all []Making, err error) {
	_, err = c.store.scan(ctx, seatsStream, makingSubject("*"), 0, func(msg *jetstream.RawStreamMsg) error {
		var m Making
		_, err := unpack(msg.Data, &m)
		if err == nil {
			all = append(all, m)
		}
		return err
	})
	return all, err
}
