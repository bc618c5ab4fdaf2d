package queue

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"sync/atomic"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/sandfleet/sandfleet/internal/snapshot"
	"github.com/sandfleet/sandfleet/schema"
)

const (
	// objectHeader is on every message of an object. On a head it has the format,
	// the size, the number of slices and their tag.
	objectHeader = "Sandfleet-Object"
	objectShape  = "1 %d %d %s"
	// maxTransfers bounds the messages in flight, since jobs share the connection.
	maxTransfers = 8
)

// Snapshots is a snapshot.Backend, with one stream for each tier:
//
//	SANDFLEET_SNAPSHOTS_<tier>  sandfleet.snapshots.<tier>.<tenant>.<kind>.<name>.head
//	                            sandfleet.snapshots.<tier>.<tenant>.<kind>.<name>.<tag>-<n>
//
// An object exists once its head does, which is written after its slices. The tag
// is a digest of the object, so two writers of one name never mix their slices.
type Snapshots struct {
	store *store
	peers *peers
	// direct is whether this process may use direct gets. Another asks a dispatcher to,
	// but not before indirectUntil once none has answered.
	direct        bool
	indirectUntil atomic.Int64
	transfers     chan struct{}
	rooms         map[schema.Tier]*room
}

var _ snapshot.Backend = (*Snapshots)(nil)

func newSnapshots(store *store, peers *peers, role string) *Snapshots {
	s := &Snapshots{store: store, peers: peers, direct: role == dispatcherUser, transfers: make(chan struct{}, maxTransfers), rooms: map[schema.Tier]*room{}}
	for _, tier := range schema.Tiers() {
		s.rooms[tier] = &room{store: store, tier: tier}
	}
	return s
}

func snapshotsStream(tier schema.Tier) string { return "SANDFLEET_SNAPSHOTS_" + string(tier) }

func objectSubject(key snapshot.Key, last string) string {
	return subject("snapshots", key.Tier, key.Tenant, string(key.Kind), key.Name, last)
}

// object is what a head says.
type object struct {
	size, slices int
	tag          string
}

func (o object) header() string { return fmt.Sprintf(objectShape, o.size, o.slices, o.tag) }

func (o object) slice(key snapshot.Key, n int) string {
	return objectSubject(key, o.tag+"-"+strconv.Itoa(n))
}

func (s *Snapshots) transfer(ctx context.Context) (done func(), err error) {
	select {
	case s.transfers <- struct{}{}:
		return func() { <-s.transfers }, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// Delete implements snapshot.Backend.
func (s *Snapshots) Delete(ctx context.Context, key snapshot.Key) error {
	_, err := onSnapshots(ctx, s.store, key.Tier, func(ctx context.Context, stream jetstream.Stream) (any, error) {
		return nil, stream.Purge(ctx, jetstream.WithPurgeSubject(objectSubject(key, "*")))
	})
	return err
}

// List implements snapshot.Backend.
func (s *Snapshots) List(ctx context.Context, scope snapshot.Scope, kind snapshot.Kind) ([]snapshot.Key, error) {
	filter := subject("snapshots", scope.Tier, "*.*.*.*")
	if scope.Tenant != "" {
		filter = subject("snapshots", scope.Tier, scope.Tenant, string(kind), "*.*")
	}
	info, err := snapshotsInfo(ctx, s.store, scope.Tier, jetstream.WithSubjectFilter(filter))
	if err != nil || info == nil {
		return nil, err
	}
	var keys []snapshot.Key
	seen := map[snapshot.Key]bool{}
	for subject := range info.State.Subjects {
		tokens := strings.Split(subject, ".")
		key := snapshot.Key{Scope: snapshot.Scope{Tenant: tokens[3], Tier: scope.Tier}, Kind: snapshot.Kind(tokens[4]), Name: tokens[5]}
		if !seen[key] {
			seen[key], keys = true, append(keys, key)
		}
	}
	return keys, nil
}

// snapshotsInfo returns the word of the stream's leader, or nil if there is no stream.
func snapshotsInfo(ctx context.Context, s *store, tier schema.Tier, options ...jetstream.StreamInfoOpt) (*jetstream.StreamInfo, error) {
	return onSnapshots(ctx, s, tier, func(ctx context.Context, stream jetstream.Stream) (*jetstream.StreamInfo, error) {
		info, err := stream.Info(ctx, options...)
		if err == nil && info.Config.Replicas > 1 && (info.Cluster == nil || info.Cluster.Leader == "") {
			return nil, fmt.Errorf("stream %s has no leader", info.Config.Name)
		}
		return info, err
	})
}

// onSnapshots repeats a harmless request to a tier's stream until it works. It
// returns a zero value if this process has never seen that stream exist.
func onSnapshots[T any](ctx context.Context, s *store, tier schema.Tier, do func(context.Context, jetstream.Stream) (T, error)) (T, error) {
	return Retry(ctx, func() (T, error) {
		asked := false
		value, err := onStream(ctx, s, snapshotsStream(tier), func(ctx context.Context, stream jetstream.Stream) (T, error) {
			asked = true
			return do(ctx, stream)
		})
		if !asked && errors.Is(err, jetstream.ErrStreamNotFound) {
			err = nil
		}
		return value, err
	})
}
