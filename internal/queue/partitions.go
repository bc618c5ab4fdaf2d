package queue

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"golang.org/x/sync/errgroup"

	"github.com/sandfleet/sandfleet/schema"
)

const (
	// MaxPartitions bounds those of a tier.
	MaxPartitions = 32

	// partitionsKey names the metadata of a tier's first jobs stream that holds its Partitioning.
	partitionsKey = "sandfleet.partitions"
	// partitioningFor is how long a Partitioning may be used after it was read.
	partitioningFor = 3 * Heartbeat
	// growthTime is how long after a count is decided it comes into force. By then it has been
	// stored, every reading without it is out of date, and every write that followed one has ended.
	growthTime = requestTimeout + partitioningFor + electionTimeout + requestTimeout + Heartbeat
	// longestJob covers the longest queue_timeout_ms, and three attempts of the longest timeout_ms.
	longestJob = 30 * 24 * time.Hour
)

// partition names the streams that hold some of a tier's jobs, with their requests and results.
// Each stream has a leader of its own. The first partition's names have no number.
type partition struct {
	tier   schema.Tier
	number int
}

func firstPartition(tier schema.Tier) partition { return partition{tier: tier} }

func partitionsOf(tier schema.Tier, count int) []partition {
	all := make([]partition, max(count, 1))
	for number := range all {
		all[number] = partition{tier, number}
	}
	return all
}

func (p partition) numbered(name string) string {
	if p.number == 0 {
		return name
	}
	return name + "-" + strconv.Itoa(p.number)
}

func (p partition) stream(kind string) string {
	return streamPrefix + p.numbered(kind) + "_" + string(p.tier)
}

func (p partition) jobs() string    { return p.stream("JOBS") }
func (p partition) inputs() string  { return p.stream("INPUTS") }
func (p partition) results() string { return p.stream("RESULTS") }

// streams has the results first.
func (p partition) streams() []string { return []string{p.results(), p.jobs(), p.inputs()} }

func (p partition) subject(kind string, tokens ...string) string {
	return subject(p.numbered(kind), p.tier, tokens...)
}

// Partitioning is each count of partitions that a tier has been given, in rising order. An id and
// the count in force when its job was accepted say where the job and its result lie, so nothing is ever moved.
// A tier with none has one partition.
type Partitioning []partitionCount

type partitionCount struct {
	Count int       `json:"count"`
	From  time.Time `json:"from,omitzero"`
}

// Count includes partitions that are not yet in force.
func (p Partitioning) Count() int {
	if len(p) == 0 {
		return 1
	}
	return p[len(p)-1].Count
}

func (c partitionCount) home(id string) int {
	random, _ := strconv.ParseUint(id[max(len(id)-8, 0):], 16, 32)
	return int(random % uint64(c.Count))
}

// Home returns the partition for a new job. If that is about to change, it also returns the time
// until then, which a job with an idempotency key must wait: two dispatchers could otherwise both store it.
func (p Partitioning) Home(id string) (number int, changesIn time.Duration) {
	for _, c := range p {
		if wait := time.Until(c.From); wait <= 0 {
			number = c.home(id)
		} else if c.home(id) != number {
			return number, wait
		}
	}
	return number, 0
}

// Homes returns each partition that may have an execution, the likeliest first.
func (p Partitioning) Homes(id string) []int { return p.homesSince(id, time.Time{}) }

// RecentHomes leaves out those whose jobs have ended, and whose results have expired.
func (p Partitioning) RecentHomes(id string, resultTTL time.Duration) []int {
	return p.homesSince(id, time.Now().Add(-longestJob).Add(-resultTTL))
}

func (p Partitioning) homesSince(id string, since time.Time) (homes []int) {
	if len(p) == 0 || (Ref{ID: id}).Cell() {
		return []int{0}
	}
	for _, c := range slices.Backward(p) {
		if home := c.home(id); !slices.Contains(homes, home) {
			homes = append(homes, home)
		}
		if c.From.Before(since) {
			break
		}
	}
	return homes
}

func (p Partitioning) label(metadata map[string]string) map[string]string {
	if len(p) == 0 {
		return metadata
	}
	text, _ := json.Marshal(p) // It holds numbers and recent times.
	return withEntry(metadata, partitionsKey, string(text))
}

// readPartitioning is a Partitioning, and when it was asked for.
type readPartitioning struct {
	Partitioning
	asked time.Time
}

// readFirstJobs returns a tier's first jobs stream, and notes the Partitioning that it has.
func (s *store) readFirstJobs(ctx context.Context, tier schema.Tier) (jetstream.Stream, Partitioning, error) {
	read := readPartitioning{asked: time.Now()}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	stream, err := s.js.Stream(ctx, firstPartition(tier).jobs())
	if err != nil {
		return nil, nil, err
	}
	if text, has := stream.CachedInfo().Config.Metadata[partitionsKey]; has {
		unsound := func(c partitionCount) bool { return c.Count < 1 || c.Count > MaxPartitions }
		if json.Unmarshal([]byte(text), &read.Partitioning) != nil || slices.ContainsFunc(read.Partitioning, unsound) {
			return nil, nil, fmt.Errorf("%w: %s in the metadata of %s", ErrFormat, partitionsKey, firstPartition(tier).jobs())
		}
	}
	s.partitionings.Store(tier, read)
	return stream, read.Partitioning, nil
}

func (s *store) lastPartitioning(tier schema.Tier) (read readPartitioning, known bool) {
	last, _ := s.partitionings.Load(tier)
	read, known = last.(readPartitioning)
	return read, known
}

// partitions lists a tier's, as they last stood if that cannot be read now.
func (s *store) partitions(ctx context.Context, tier schema.Tier) ([]partition, error) {
	last, known := s.lastPartitioning(tier)
	if time.Since(last.asked) > partitioningFor {
		if _, now, err := s.readFirstJobs(ctx, tier); err == nil {
			last.Partitioning = now
		} else if !known && !errors.Is(err, jetstream.ErrStreamNotFound) {
			return nil, err
		}
	}
	return partitionsOf(tier, last.Count()), nil
}

// Partitioning returns a tier's. While Check is called at each Heartbeat, that costs no round trip.
func (s Streams) Partitioning(ctx context.Context, tier schema.Tier) (Partitioning, error) {
	if last, _ := s.store.lastPartitioning(tier); time.Since(last.asked) <= partitioningFor {
		return last.Partitioning, nil
	}
	return Retry(ctx, func() (Partitioning, error) {
		_, now, err := s.store.readFirstJobs(ctx, tier)
		if s.store.lostInAccount(err) {
			return nil, nil
		}
		return now, err
	})
}

// Grow gives a tier storage's count of partitions, if it has fewer, and reports whether it did.
func (s Streams) Grow(ctx context.Context, tier schema.Tier, storage Storage) (grown bool, err error) {
	if last, _ := s.store.lastPartitioning(tier); last.Count() >= storage.Partitions {
		return false, nil
	}
	if err := s.ensurePartitions(ctx, storage, partitionsOf(tier, storage.Partitions)[1:]); err != nil {
		return false, err
	}
	stream, have, err := s.store.readFirstJobs(ctx, tier)
	if len(have) == 0 {
		have = Partitioning{{Count: 1}}
	}
	if err != nil || have.Count() >= storage.Partitions || time.Until(have[len(have)-1].From) > 0 {
		return false, err
	}
	config := stream.CachedInfo().Config
	config.Metadata = append(slices.Clone(have), partitionCount{storage.Partitions, time.Now().Add(growthTime).UTC()}).label(config.Metadata)
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	if _, err := s.store.js.UpdateStream(ctx, config); err != nil {
		return false, err
	}
	_, _, err = s.store.readFirstJobs(ctx, tier)
	return true, err
}

// onEach visits partitions side by side, and returns what it found in their order.
func onEach[T any](partitions []partition, visit func(partition) (T, error)) ([]T, error) {
	found := make([]T, len(partitions))
	var others errgroup.Group
	for i := 1; i < len(partitions); i++ {
		others.Go(func() (err error) {
			found[i], err = visit(partitions[i])
			return err
		})
	}
	var err error
	found[0], err = visit(partitions[0])
	if failure := others.Wait(); err == nil {
		err = failure
	}
	return found, err
}
