package queue

import (
	"context"
	"maps"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/sandfleet/sandfleet/schema"
)

const (
	// sheetsTenant is where among the results the sheets lie. No tenant can have that name.
	sheetsTenant = "_sheets"
	// sheetsPerTTL is how many sheets a process fills in the life of a result.
	sheetsPerTTL = 64
	// urgentBytes of results are written to their sheet at once. Fewer wait for a Heartbeat.
	urgentBytes = 256 << 10
	// RecordOverhead is about what a job or a result takes in the store besides its body.
	RecordOverhead = 1 << 9
)

// Sheet says how many bytes of results one process stored for each tenant, over a short time.
// NATS counts bytes only by stream. A sheet lies among the results, and expires just after them.
type Sheet struct {
	Bytes map[string]int64 `json:"bytes"`
	// A sheet is written again as it grows, under the same Name and with a higher Seq.
	Name    string    `json:"-"`
	Seq     uint64    `json:"-"`
	Written time.Time `json:"-"`
	// Account is the one in which it counts.
	Account schema.Tier `json:"-"`
}

// Tally keeps one process's sheets and bills for one tier.
type Tally struct {
	Bills *Biller

	store *store
	tier  schema.Tier
	// writing is held during a write, and guards the next three.
	writing sync.Mutex
	name    string
	begun   time.Time
	sheet   map[string]int64

	mu        sync.Mutex
	unwritten map[string]int64
	size      int64
}

// Tallies returns a new Tally for each tier.
func (r Results) Tallies() map[schema.Tier]*Tally {
	all := map[schema.Tier]*Tally{}
	for _, tier := range schema.Tiers() {
		all[tier] = &Tally{Bills: &Biller{store: r.store, tier: tier}, store: r.store, tier: tier, unwritten: map[string]int64{}}
	}
	return all
}

// Add counts a record that was stored.
func (t *Tally) Add(tenant string, record Record) {
	t.Bills.Add(tenant, record.used)
	if t.add(map[string]int64{tenant: record.size + RecordOverhead}) >= urgentBytes {
		t.Write()
	}
}

func (t *Tally) add(bytes map[string]int64) (unwritten int64) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.size == 0 {
		time.AfterFunc(Heartbeat, t.Write)
	}
	for tenant, n := range bytes {
		t.unwritten[tenant], t.size = t.unwritten[tenant]+n, t.size+n
	}
	return t.size
}

// Write stores what has been counted. If that fails it is tried again later.
func (t *Tally) Write() {
	t.writing.Lock()
	defer t.writing.Unlock()
	t.mu.Lock()
	fresh := t.unwritten
	t.unwritten, t.size = map[string]int64{}, 0
	t.mu.Unlock()
	if len(fresh) > 0 && t.write(fresh) != nil && !t.store.nc.IsClosed() {
		t.add(fresh)
	}
}

func (t *Tally) write(fresh map[string]int64) error {
	ctx, cancel := context.WithTimeout(context.Background(), requestTimeout)
	defer cancel()
	stream, err := t.store.stream(ctx, firstPartition(t.tier).results())
	if err != nil {
		return err
	}
	if time.Since(t.begun) > stream.CachedInfo().Config.MaxAge/sheetsPerTTL {
		t.name, t.begun, t.sheet = randomHex(16), time.Now(), map[string]int64{}
	}
	next := maps.Clone(t.sheet)
	for tenant, n := range fresh {
		next[tenant] += n
	}
	seq, err := t.store.publish(ctx, &nats.Msg{Subject: subject("results", t.tier, sheetsTenant, t.name), Data: pack(Sheet{Bytes: next}, nil)})
	if err == nil {
		t.sheet = next
		t.store.noteRow(firstPartition(t.tier), row{seq: seq})
	}
	return err
}

// Sheets visits those of a tier that were written after a sequence number, and returns the number of the last.
func (r Results) Sheets(ctx context.Context, tier schema.Tier, after uint64, visit func(Sheet)) (uint64, error) {
	return r.store.scan(ctx, firstPartition(tier).results(), subject("results", tier, sheetsTenant, "*"), after, func(msg *jetstream.RawStreamMsg) error {
		sheet := Sheet{Name: sheetName(tier, msg.Subject), Seq: msg.Sequence, Written: msg.Time, Account: r.store.Account(tier)}
		_, err := unpack(msg.Data, &sheet)
		if err == nil {
			visit(sheet)
		}
		return err
	})
}

// OnSheet passes on sheets as they are written. It can miss some, which Sheets then has.
func (r Results) OnSheet(got func(Sheet)) error {
	for _, tier := range schema.Tiers() {
		err := listen(r.store.Conn, subject("stored", tier, sheetsTenant, "*"), func(msg *nats.Msg, sheet Sheet) {
			sheet.Name, sheet.Written, sheet.Account = sheetName(tier, msg.Subject), time.Now(), r.store.Account(tier)
			sheet.Seq, _ = strconv.ParseUint(msg.Header.Get(jetstream.SequenceHeader), 10, 64)
			got(sheet)
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func sheetName(tier schema.Tier, subject string) string {
	return string(tier) + subject[strings.LastIndexByte(subject, '.'):]
}

// Rooms holds the bytes of results that each tenant may still store, for those that are near the end.
// A worker starts no job of a tenant that has none.
type Rooms struct {
	Bytes map[string]int64 `json:"bytes"`
	// From tells dispatchers apart.
	From string `json:"from"`
}

// TellRooms tells a tier's workers.
func (w Workers) TellRooms(tier schema.Tier, bytes map[string]int64) {
	_ = w.peers.nc.Publish(subject("notices", tier, "rooms"), pack(Rooms{bytes, w.peers.name}, nil))
}

// OnRooms passes on what dispatchers tell.
func (w Workers) OnRooms(tier schema.Tier, got func(Rooms)) error {
	return listen(w.peers.Conn, subject("notices", tier, "rooms"), func(_ *nats.Msg, rooms Rooms) { got(rooms) })
}
