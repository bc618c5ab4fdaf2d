// Package dispatcher admits requests, queues them and answers with their
// results. It keeps no durable state, so a fleet may run any number.
package dispatcher

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/go-hclog"
	"golang.org/x/sync/semaphore"
	"golang.org/x/sync/singleflight"

	"github.com/sandfleet/sandfleet/dispatcher/internal/door"
	"github.com/sandfleet/sandfleet/dispatcher/internal/policy"
	"github.com/sandfleet/sandfleet/internal/budget"
	"github.com/sandfleet/sandfleet/internal/config"
	"github.com/sandfleet/sandfleet/internal/queue"
	"github.com/sandfleet/sandfleet/internal/saved"
	"github.com/sandfleet/sandfleet/internal/snapshot"
	"github.com/sandfleet/sandfleet/schema"
)

// Options configures a dispatcher.
type Options struct {
	NATS    queue.Server
	Storage queue.Storage
	Policy  *config.File

	// Listen is the HTTP address. With a certificate and key it serves TLS.
	Listen, TLSCert, TLSKey string
	// PortDomain is the domain, or the URL, under which sessions' ports are served. Empty is localhost.
	PortDomain string
	// DefaultTier is, if empty, the strongest that the fleet has served.
	DefaultTier schema.Tier
	// DefaultImage is, if empty, the first image of the tier's workers.
	DefaultImage string
	// DefaultImages takes its place on the tiers that it has.
	DefaultImages map[schema.Tier]string
	// MaxQueued holds for each tenant whose policy sets no cap.
	MaxQueued int
	// MaxStoreBytes is what NATS can store, or zero if that is unknown.
	MaxStoreBytes int64
	// BudgetBytes bounds the requests and results that are held in memory. Zero is budget.DefaultBytes.
	BudgetBytes int64
	// BlobStore is the URL of the snapshot store's bucket, or empty for NATS.
	BlobStore string
	// SnapshotTTL is how long the snapshots that tenants take are kept. Zero is for ever.
	SnapshotTTL time.Duration
	// CollectEvery is how often the snapshot store is cleared of garbage, and for
	// how long garbage stays. Zero means DefaultCollectEvery.
	CollectEvery time.Duration
	// Require lists tiers that need a working worker before the dispatcher is ready.
	Require []schema.Tier

	// Metrics is served at /metrics.
	Metrics    http.Handler
	Log, Audit hclog.Logger
}

// Dispatcher is a running dispatcher.
type Dispatcher struct {
	o         Options
	log       hclog.Logger
	queue     *queue.Queue
	policy    atomic.Pointer[policy.Policy]
	roster    *roster
	served    *served
	catalogue *catalogue
	backlog   *backlog
	space     *space
	shares    *shares
	tallies   map[schema.Tier]*queue.Tally
	memory    *budget.Budget
	meters    *meters
	doors     *doors
	ledger    *ledger
	keeper    *keeper
	bills     bills
	openings  openings
	backend   snapshot.Backend
	snapshots *snapshot.Store
	copying   singleflight.Group
	builds    builds
	// brought holds the images that were seen on other tiers since the last collection.
	brought    sync.Map
	inspecting *semaphore.Weighted
	searching  *semaphore.Weighted
	portDomain door.PortDomain
	// keyed holds a channel for each idempotency key that is being admitted.
	keyed sync.Map
	// dismissed holds the names of the removed tenants whose work is being ended.
	dismissed sync.Map

	draining   atomic.Bool
	life       context.Context
	end        context.CancelFunc
	background sync.WaitGroup
}

// Start listens at once, and refuses work until NATS can be reached.
func Start(o Options) (_ *Dispatcher, err error) {
	o.Storage.MaxBytes = o.MaxStoreBytes
	d := &Dispatcher{o: o, log: o.Log, memory: budget.New(o.BudgetBytes, ""), inspecting: semaphore.NewWeighted(maxInspecting), searching: semaphore.NewWeighted(1)}
	d.life, d.end = context.WithCancel(context.Background())
	d.policy.Store(policy.New(o.Policy))
	if d.queue, err = queue.ForDispatcher(o.NATS, o.Log); err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			d.close()
		}
	}()
	if d.backend, err = saved.Backend(d.life, d.queue, o.BlobStore); err != nil {
		return nil, err
	}
	if d.snapshots, err = snapshot.New(d.backend, snapshot.Options{}); err != nil {
		return nil, err
	}
	d.ledger = &ledger{records: map[string]queue.SessionRecord{}}
	d.bills.byName, d.openings.byTenant = map[billName]queue.Bill{}, map[string]int{}
	d.keeper = newKeeper(d)
	d.roster = newRoster(d.queue)
	d.served = newServed(d.queue, d.roster, o)
	d.catalogue = &catalogue{queue: d.queue, life: d.life}
	d.backlog = &backlog{lanes: d.queue.Lanes, o: o}
	d.space = newSpace(o.MaxStoreBytes, func(ctx context.Context) (int64, int64, error) {
		return d.queue.Streams.Usage(ctx, o.Storage, d.served.tiers())
	})
	d.shares, d.tallies = &shares{holdings: newHoldings(), arriving: map[string]int64{}}, d.queue.Results.Tallies()
	if err := errors.Join(d.queue.Workers.OnReport(d.roster.add), d.queue.Results.OnSheet(d.noteSheet), d.queue.Snapshots().PassOnReads()); err != nil {
		return nil, err
	}
	if d.meters, err = newMeters(d); err != nil {
		return nil, err
	}
	if d.doors, err = openDoors(d); err != nil {
		return nil, err
	}
	d.background.Go(func() { d.served.keep(d.life) })
	d.every(queue.Heartbeat, d.served.grow)
	d.every(queue.Heartbeat, d.roster.tick)
	d.every(queue.Heartbeat, d.survey)
	d.background.Go(d.keepSharingSpace)
	d.every(queue.Heartbeat, d.followShares)
	d.every(queue.Heartbeat, func(context.Context) { d.tellRooms() })
	d.every(queue.Heartbeat, newJanitor(d).sweep)
	d.every(queue.Heartbeat, d.followCatalogue)
	for _, tier := range schema.Tiers() {
		d.every(queue.Heartbeat, func(ctx context.Context) { d.keepDefaultWarm(ctx, tier) })
	}
	d.every(queue.Heartbeat, d.keeper.tend)
	d.every(activityStep, d.sampleActivity)
	d.every(indexEvery, d.followHistory)
	d.every(cmp.Or(o.CollectEvery, DefaultCollectEvery), newCollector(d).collect)
	return d, nil
}

func (d *Dispatcher) every(period time.Duration, step func(context.Context)) {
	d.background.Go(func() {
		for queue.Sleep(d.life, period) {
			step(d.life)
		}
	})
}

// URL is where the HTTP API listens.
func (d *Dispatcher) URL() string { return d.doors.url }

// AwaitReady returns once the dispatcher is ready, or with the reason why it
// was not when ctx ended.
func (d *Dispatcher) AwaitReady(ctx context.Context) error {
	for {
		changed := d.served.changed.next()
		err := gate{d}.Ready(ctx)
		if err == nil {
			return nil
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return err
		}
	}
}

// Reload applies a new policy and reads the TLS certificate again. After an
// error the old ones stay. The work of a tenant that is no longer there ends.
func (d *Dispatcher) Reload(file *config.File) error {
	if file.Keyless() && !d.doors.loopback {
		return errors.New("it has no API key, and the dispatcher listens beyond loopback")
	}
	if err := d.doors.loadCertificate(d.o); err != nil {
		return err
	}
	now := policy.New(file)
	d.dismissRemoved(d.policy.Swap(now), now)
	d.background.Go(func() { d.backlog.applyCaps(d.life, file) })
	return nil
}

// Stop takes no more calls and waits for those in hand until ctx ends. The jobs
// of callers who are still waiting then stay queued.
func (d *Dispatcher) Stop(ctx context.Context) {
	d.draining.Store(true)
	d.doors.close(ctx)
	d.close()
}

func (d *Dispatcher) close() {
	d.end()
	d.background.Wait()
	for _, tally := range d.tallies {
		tally.Bills.Write()
	}
	d.meters.close()
	d.queue.Close()
}
