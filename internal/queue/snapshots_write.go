package queue

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/sandfleet/sandfleet/internal/snapshot"
)

const (
	// inlineBytes is the most that a head holds itself, which keeps Stat cheap.
	inlineBytes = 32 << 10
	// maxRivals bounds how often one Put starts over for another of the same object.
	maxRivals = 64
)

// Put implements snapshot.Backend. A lease is taken even when there is no room,
// or nothing could be collected to make some.
func (s *Snapshots) Put(ctx context.Context, key snapshot.Key, data []byte) error {
	if key.Kind == snapshot.Chunks || key.Kind == snapshot.Manifests {
		arrived, err := s.rooms[key.Tier].reserve(ctx, int64(len(data)))
		if err != nil {
			return err
		}
		defer arrived()
	}
	o, pieces := s.cut(data)
	if pieces == nil {
		_, err := s.write(ctx, objectSubject(key, "head"), o.header(), data)
		return err
	}
	for attempt := 0; ; attempt++ {
		first, err := s.writeSlices(ctx, key, o, pieces, attempt > 0)
		if err == nil {
			err = s.writeHead(ctx, key, o, first)
		}
		if !errors.Is(err, errConflict) || attempt == maxRivals {
			return err
		}
	}
}

// cut returns no slices for an object that fits in its head.
func (s *Snapshots) cut(data []byte) (o object, pieces [][]byte) {
	// Half the limit leaves room for the base64 in which messages are read back.
	if most := max(s.store.sliceBytes(), min(512<<10, int(s.store.nc.MaxPayload())/2)); len(data) > min(most, inlineBytes) {
		pieces = slices.Collect(slices.Chunk(data, most))
	}
	sum := sha256.Sum256(data)
	return object{size: len(data), slices: len(pieces), tag: fmt.Sprintf("%x", sum[:6])}, pieces
}

// writeSlices returns the sequence number of the first slice. On a second attempt it
// writes only what is missing, or two writers of one object could undo each other for ever.
func (s *Snapshots) writeSlices(ctx context.Context, key snapshot.Key, o object, pieces [][]byte, again bool) (first uint64, err error) {
	for n, piece := range pieces {
		var sequence uint64
		if again {
			msg, err := s.read(ctx, key.Tier, newest, o.slice(key, n))
			if err != nil && !errors.Is(err, snapshot.ErrNotFound) {
				return 0, err
			}
			if err == nil && msg.header() != "" {
				sequence = msg.Sequence
			}
		}
		if sequence == 0 {
			if sequence, err = s.write(ctx, o.slice(key, n), "slice", piece); err != nil {
				return 0, err
			}
		}
		if n == 0 {
			first = sequence
		}
	}
	return first, nil
}

// writeHead fails with errConflict if the first slice has been replaced or deleted.
// Delete takes all slices at once, so a head that comes late never stands without them.
func (s *Snapshots) writeHead(ctx context.Context, key snapshot.Key, o object, first uint64) error {
	_, err := s.write(ctx, objectSubject(key, "head"), o.header(), nil, jetstream.WithExpectLastSequenceForSubject(first, o.slice(key, 0)))
	return err
}

// write stores a message, and by a rollup deletes the subject's earlier ones.
func (s *Snapshots) write(ctx context.Context, subject, header string, data []byte, options ...jetstream.PublishOpt) (uint64, error) {
	done, err := s.transfer(ctx)
	if err != nil {
		return 0, err
	}
	defer done()
	sequence, err := s.store.publish(ctx, &nats.Msg{
		Subject: subject, Data: data,
		Header: nats.Header{objectHeader: {header}, jetstream.MsgRollup: {jetstream.MsgRollupSubject}},
	}, options...)
	if errors.Is(err, ErrFull) {
		return 0, fmt.Errorf("%w: NATS has reached its own limit", snapshot.ErrFull)
	}
	return sequence, err
}
