package queue

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/sandfleet/sandfleet/schema"
)

const (
	// Day is what one Bill covers, from midnight UTC.
	Day = 24 * time.Hour
	// BillsKept is how long a bill stays.
	BillsKept = 93 * Day
	// billsTenant is where among the sessions' records the bills lie, since results expire sooner. No tenant can have that name.
	billsTenant = "_usage"
	// billWait is how long usage may go unwritten.
	billWait = 5 * time.Second
)

// Bill is what tenants used of one process and tier on one day. Only that process writes it, each
// time with the sums so far, so nothing counts twice however often it is written or read.
type Bill struct {
	Name string    `json:"name"`
	Day  time.Time `json:"day"`
	// Version rises with each change.
	Version uint64                        `json:"version"`
	Tenants map[string]schema.Consumption `json:"tenants"`
}

// Biller keeps one process's bills for one tier.
type Biller struct {
	store *store
	tier  schema.Tier
	// writing keeps writes in order.
	writing sync.Mutex

	mu sync.Mutex
	// bills has today's last, after any that are still to be written.
	bills []Bill
	due   bool
}

// Add counts something that a tenant has used.
func (b *Biller) Add(tenant string, used schema.Consumption) {
	today := time.Now().Truncate(Day)
	b.mu.Lock()
	defer b.mu.Unlock()
	if len(b.bills) == 0 || !b.bills[len(b.bills)-1].Day.Equal(today) {
		b.bills = append(b.bills, Bill{Name: randomHex(16), Day: today.UTC(), Tenants: map[string]schema.Consumption{}})
	}
	bill := &b.bills[len(b.bills)-1]
	bill.Tenants[tenant], bill.Version = bill.Tenants[tenant].Plus(used), bill.Version+1
	b.writeSoon()
}

func (b *Biller) writeSoon() {
	if !b.due {
		b.due = true
		time.AfterFunc(billWait, b.Write)
	}
}

// Current returns the bills that may be newer than those in the store.
func (b *Biller) Current() []Bill {
	b.mu.Lock()
	defer b.mu.Unlock()
	bills := slices.Clone(b.bills)
	for i := range bills {
		bills[i].Tenants = maps.Clone(bills[i].Tenants)
	}
	return bills
}

// Write stores what has changed. If that fails it is tried again later.
func (b *Biller) Write() {
	b.writing.Lock()
	defer b.writing.Unlock()
	b.mu.Lock()
	due := b.due
	b.due = false
	b.mu.Unlock()
	if !due {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), requestTimeout)
	defer cancel()
	bills := b.Current()
	var err error
	for i := 0; i < len(bills) && err == nil; i++ {
		msg := &nats.Msg{Subject: subject("sessions", b.tier, billsTenant, bills[i].Name), Data: pack(bills[i], nil)}
		_, err = b.store.publish(ctx, msg, jetstream.WithMsgTTL(BillsKept))
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if err == nil {
		b.bills = slices.Delete(b.bills, 0, len(bills)-1)
	} else if !b.store.nc.IsClosed() {
		b.writeSoon()
	}
}

// Bills visits those of a tier that were written after a mark, and returns the next mark. The first is zero.
func (s Sessions) Bills(ctx context.Context, tier schema.Tier, mark uint64, visit func(Bill)) (uint64, error) {
	return s.store.scan(ctx, sessionsStream(tier), subject("sessions", tier, billsTenant, "*"), mark, func(msg *jetstream.RawStreamMsg) error {
		var bill Bill
		_, err := unpack(msg.Data, &bill)
		if err == nil {
			visit(bill)
		}
		return err
	})
}

// consumptionOf leaves a cell's time to its session.
func consumptionOf(ref Ref, about About, r schema.Result) schema.Consumption {
	used := schema.Consumption{Executions: 1}
	if ref.Cell() {
		return used
	}
	used.CPUMS, used.MemoryMBMS = r.Usage.CPUMS, float64(about.MemoryMB)*r.Timing.RunMS
	add := func(o *schema.Outcome) {
		if o != nil {
			used.CPUMS += o.Usage.CPUMS
		}
	}
	add(r.Compile)
	add(r.Checker)
	for i := range r.Cases {
		add(r.Cases[i].Checker)
	}
	return used
}
