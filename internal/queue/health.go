package queue

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/sandfleet/sandfleet/schema"
)

// Once a write to its disk has failed, a server that stands alone stores nothing more in
// that stream until it is restarted. It still serves reads, and answers no write at all. A
// clustered one turns its JetStream off, and a stream then has a leader if the others are a majority.

const (
	// codePurgeFailed is NATS's "general stream error".
	codePurgeFailed jetstream.ErrorCode = 10051

	// probeToken is the name of no tenant, image or blob.
	probeToken = "_probe"
)

var errNoWrites = errors.New("answers no writes; if NATS's disk has been full, make room and restart it")

// stuckStream is a stream that said why it takes no writes.
type stuckStream struct {
	name, why  string
	connection uint64
}

func (s stuckStream) Error() string {
	return fmt.Sprintf("NATS failed to write %s, and needs room on its disk and a restart: %s", s.name, s.why)
}

// unansweredSubject is among the replies, since both workers and dispatchers may publish there.
func unansweredSubject(tier schema.Tier) string { return subject("replies", tier, "unanswered") }

// reportSilence has all dispatchers try a write like one that got no answer.
func (s *store) reportSilence(written string) {
	if kind, _ := kindOf(written); kind == "results" || kind == "outputs" || kind == "sessions" {
		_ = s.nc.Publish(unansweredSubject(tierOfSubject(written)), nil)
	}
}

func (s *store) hearOfSilence() error {
	for _, tier := range schema.Tiers() {
		if _, err := s.nc.Subscribe(unansweredSubject(tier), func(*nats.Msg) { s.doubted.Store(tier, nil) }); err != nil {
			return err
		}
	}
	return nil
}

// Check returns why the tiers' streams take no writes. While they do, it writes nothing itself,
// or a disk that is full for a moment would break an idle server.
func (s Streams) Check(ctx context.Context, tiers []schema.Tier) (err error) {
	for _, tier := range tiers {
		problem := s.checkTier(ctx, tier)
		if stuck, ok := errors.AsType[stuckStream](problem); ok {
			s.store.stuck.Store(tier, stuck)
		} else {
			s.store.stuck.Delete(tier)
		}
		if err == nil {
			err = problem
		}
	}
	return err
}

// Grace is for how long a failure of Check may be only an election, or a slow server.
func (s Streams) Grace(failure error) time.Duration {
	_, stuck := errors.AsType[stuckStream](failure)
	switch {
	case stuck:
		return 0
	case s.store.nc.ConnectedClusterName() != "":
		return electionTimeout
	case errors.Is(failure, errNoWrites):
		return 0 // Another's write went unanswered first.
	}
	return Lease
}

func (s Streams) checkTier(ctx context.Context, tier schema.Tier) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	_, partitioning, err := s.store.readFirstJobs(ctx, tier)
	if err != nil && !s.store.lostInAccount(err) {
		return silent(firstPartition(tier).jobs(), err)
	}
	partitions := partitionsOf(tier, partitioning.Count())
	if _, err := onEach(partitions, func(p partition) (any, error) { return nil, s.checkPartition(ctx, p) }); err != nil {
		return err
	}
	if _, doubted := s.store.doubted.LoadAndDelete(tier); !doubted {
		return nil
	}
	probes := map[string]string{sessionsStream(tier): subject("sessions", tier, probeToken)}
	for _, p := range partitions {
		probes[p.results()] = p.subject("outputs", probeToken)
	}
	for name, probe := range probes {
		if _, err := s.store.js.Stream(ctx, name); s.store.lostInAccount(err) {
			continue
		}
		_, err := s.store.js.PublishMsg(ctx, &nats.Msg{Subject: probe}, jetstream.WithMsgTTL(time.Second), jetstream.WithRetryAttempts(0))
		if _, answered := errors.AsType[*jetstream.APIError](err); err != nil && !answered {
			s.store.doubted.Store(tier, nil)
			return fmt.Errorf("%s %w: %w", name, errNoWrites, err)
		}
	}
	return nil
}

func (s Streams) checkPartition(ctx context.Context, p partition) error {
	connection := s.store.Connections()
	for name, kind := range map[string]string{p.jobs(): "jobs", p.inputs(): "inputs", p.results(): ""} {
		stream, err := s.store.js.Stream(ctx, name)
		if s.store.lostInAccount(err) {
			continue
		} else if err != nil {
			return silent(name, err)
		}
		if info := stream.CachedInfo(); info.Config.Replicas > 1 {
			if info.Cluster == nil || info.Cluster.Leader == "" {
				return fmt.Errorf("%s has no leader, as when NATS has lost its majority or has reached its max_file_store", name)
			}
		} else if kind != "" {
			// A purge of nothing touches no file, and returns the error of an earlier write.
			err := stream.Purge(ctx, jetstream.WithPurgeSubject(p.subject(kind, probeToken)))
			if refusal, ok := errors.AsType[*jetstream.APIError](err); ok && refusal.ErrorCode == codePurgeFailed {
				return stuckStream{name, refusal.Description, connection}
			}
		}
	}
	return nil
}

func silent(stream string, err error) error {
	return fmt.Errorf("%s does not answer, as when NATS has lost its majority or has turned JetStream off for a full disk: %w", stream, err)
}
