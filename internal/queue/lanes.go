package queue

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/sandfleet/sandfleet/schema"
)

// Lanes keeps a JetStream consumer for each lane.
type Lanes struct{ store *store }

// LaneState is how a lane stood when it was read.
type LaneState struct {
	Lane
	// MaxRunning is the tenant's cap over the whole fleet, or zero.
	MaxRunning int
	// Waiting counts jobs that no worker has had, and Held those that one has.
	Waiting, Held int64
	// Every job up to Acked has a result, and none past Delivered has left the queue.
	Acked, Delivered uint64
}

// Open creates a lane or changes its cap, and tells the workers.
func (l Lanes) Open(ctx context.Context, lane Lane, maxRunning int) error {
	config := jetstream.ConsumerConfig{
		Durable: lane.consumer(), FilterSubject: lane.subject("*"),
		AckPolicy: jetstream.AckExplicitPolicy, AckWait: Lease,
		// Workers count attempts themselves. Each keeps at most one pull waiting.
		MaxDeliver: -1, MaxWaiting: 1 << 16, MaxAckPending: -1,
		Metadata: map[string]string{"sandfleet.tenant": lane.Tenant, "sandfleet.image": lane.Image},
	}
	if maxRunning > 0 {
		config.MaxAckPending = maxRunning
	}
	_, err := Retry(ctx, func() (jetstream.Consumer, error) {
		return onStream(ctx, l.store, lane.in().jobs(), func(ctx context.Context, s jetstream.Stream) (jetstream.Consumer, error) {
			return s.CreateOrUpdateConsumer(ctx, config)
		})
	})
	if err != nil {
		return fmt.Errorf("open the tenant's queue: %w", err)
	}
	notice, format := LaneState{Lane: lane, MaxRunning: maxRunning}, Format1
	if lane.Partition > 0 {
		format = Format7
	}
	return l.store.nc.Publish(subject("notices", lane.Tier, "lane"), format.pack(notice, nil))
}

// Close deletes a lane's consumer. The lane must have been trimmed of every job,
// since the next Open delivers all that it finds.
func (l Lanes) Close(ctx context.Context, lane Lane) error {
	_, err := onStream(ctx, l.store, lane.in().jobs(), func(ctx context.Context, s jetstream.Stream) (any, error) {
		return nil, s.DeleteConsumer(ctx, lane.consumer())
	})
	return err
}

// OnOpen passes on each lane of a tier as it is opened or changed.
func (l Lanes) OnOpen(tier schema.Tier, opened func(LaneState)) error {
	return listen(l.store.Conn, subject("notices", tier, "lane"), func(_ *nats.Msg, state LaneState) { opened(state) })
}

// Get reads one lane.
func (l Lanes) Get(ctx context.Context, lane Lane) (LaneState, error) {
	return Retry(ctx, func() (LaneState, error) {
		return onStream(ctx, l.store, lane.in().jobs(), func(ctx context.Context, s jetstream.Stream) (LaneState, error) {
			consumer, err := s.Consumer(ctx, lane.consumer())
			if err != nil {
				return LaneState{}, err
			}
			return laneState(lane.in(), consumer.CachedInfo()), nil
		})
	})
}

// listTimeout outlasts the 4 s for which a cluster holds back a page of consumers while one has no leader.
const listTimeout = 4*time.Second + requestTimeout

// List reads a tier's lanes. One that is electing a leader is given as it was last listed, if ever.
func (l Lanes) List(ctx context.Context, tier schema.Tier) ([]LaneState, error) {
	partitions, err := l.store.partitions(ctx, tier)
	if err != nil {
		return nil, err
	}
	lanes, err := onEach(partitions, func(p partition) ([]LaneState, error) { return l.list(ctx, p) })
	return slices.Concat(lanes...), err
}

// list turns the pages itself, since the client takes a page with one missing for a short one.
func (l Lanes) list(ctx context.Context, p partition) (lanes []LaneState, err error) {
	known, _ := l.store.listed.Load(p)
	before, _ := known.(map[string]LaneState)
	now := map[string]LaneState{}
	for offset, total := 0, 1; offset < total; {
		var page struct {
			Total, Limit int
			Consumers    []*jetstream.ConsumerInfo
			Missing      []string
		}
		err := l.store.ask(ctx, "$JS.API.CONSUMER.LIST."+p.jobs(), listTimeout, map[string]int{"offset": offset}, &page)
		if errors.Is(err, jetstream.ErrStreamNotFound) {
			return nil, nil
		} else if err != nil {
			return nil, err
		}
		for _, info := range page.Consumers {
			if lane := laneState(p, info); info.Name == lane.consumer() {
				now[info.Name] = lane
			}
		}
		for _, name := range page.Missing {
			if lane, ok := before[name]; ok {
				now[name] = lane
			}
		}
		offset, total = offset+max(page.Limit, 1), page.Total
	}
	l.store.listed.Store(p, now)
	for _, name := range slices.Sorted(maps.Keys(now)) {
		lanes = append(lanes, now[name])
	}
	return lanes, nil
}

func laneState(p partition, info *jetstream.ConsumerInfo) LaneState {
	labels := info.Config.Metadata
	return LaneState{
		Lane:       Lane{Pool: Pool{Tier: p.tier, Image: labels["sandfleet.image"]}, Tenant: labels["sandfleet.tenant"], Partition: p.number},
		MaxRunning: max(info.Config.MaxAckPending, 0),
		Waiting:    int64(info.NumPending), Held: int64(info.NumAckPending),
		Acked: info.AckFloor.Stream, Delivered: info.Delivered.Stream,
	}
}

// Trim removes a lane's acked jobs up to seq.
func (l Lanes) Trim(ctx context.Context, lane Lane, seq uint64) error {
	// The caller's figure may be from before NATS was given an empty store.
	state, err := l.Get(ctx, lane)
	if seq = min(seq, state.Acked); err != nil || seq == 0 {
		return err // To the server, a purge up to 1 would be a purge of everything.
	}
	return l.store.purge(ctx, lane.in().jobs(), jetstream.WithPurgeSubject(lane.subject("*")), jetstream.WithPurgeSequence(seq+1))
}
