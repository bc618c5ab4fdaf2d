package queue

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/sandfleet/sandfleet/schema"
)

const (
	// transferTimeout bounds one step of a backup or a restore, in which NATS may read a whole stream.
	transferTimeout = 5 * time.Minute
	// restoreStall is how long NATS waits for a restore's next chunk.
	restoreStall = 5 * time.Second
)

// DurableStreams names every stream that a fleet may keep on disk, if no tier has more than so many partitions.
func DurableStreams(partitions int) []string {
	names := []string{poolsStream, imagesStream, notesStream}
	for _, tier := range schema.Tiers() {
		names = append(names, tierStreams(tier, partitions)...)
	}
	return names
}

// MostPartitions returns the highest count that any tier has.
func (s Streams) MostPartitions(ctx context.Context) (most int, err error) {
	for _, tier := range schema.Tiers() {
		partitions, err := Retry(ctx, func() ([]partition, error) { return s.store.partitions(ctx, tier) })
		if err != nil {
			return 0, err
		}
		most = max(most, len(partitions))
	}
	return most, nil
}

// StreamHead describes the backup of a stream, in NATS's own terms.
type StreamHead struct {
	Config json.RawMessage `json:"config"`
	State  json.RawMessage `json:"state"`
}

// Exists reports whether NATS has a stream.
func (s Streams) Exists(ctx context.Context, name string) (bool, error) {
	return Retry(ctx, func() (bool, error) {
		_, err := s.store.js.Stream(ctx, name)
		if errors.Is(err, jetstream.ErrStreamNotFound) {
			return false, nil
		}
		return err == nil, err
	})
}

// Backup writes NATS's archive of a stream and its consumers.
func (s Streams) Backup(ctx context.Context, name string, archive io.Writer) (head StreamHead, err error) {
	api := "$JS.API.STREAM.SNAPSHOT." + name
	nc := s.store.nc.to(api)
	chunks, err := nc.SubscribeSync(nc.NewInbox())
	if err != nil {
		return head, err
	}
	defer func() { _ = chunks.Unsubscribe() }()
	if err := s.store.ask(ctx, api, electionTimeout, map[string]string{"deliver_subject": chunks.Subject}, &head); err != nil {
		return head, err
	}
	for {
		step, cancel := context.WithTimeout(ctx, transferTimeout)
		chunk, err := chunks.NextMsgWithContext(step)
		if cancel(); err != nil {
			return head, err
		}
		if len(chunk.Data) == 0 {
			if status := chunk.Header.Get("Status"); status != "" && status != "204" {
				return head, fmt.Errorf("NATS broke off: %s %s", status, chunk.Header.Get("Description"))
			}
			return head, nil
		}
		if _, err := archive.Write(chunk.Data); err != nil {
			return head, err
		}
		if chunk.Reply != "" {
			_ = chunk.Respond(nil) // Without it NATS breaks off, and says so.
		}
	}
}

// GrownSince reports whether a stream has been written to since its backup.
func (s Streams) GrownSince(ctx context.Context, name string, head StreamHead) (bool, error) {
	var saved jetstream.StreamState
	if err := json.Unmarshal(head.State, &saved); err != nil {
		return false, err
	}
	return Retry(ctx, func() (bool, error) {
		stream, err := s.store.js.Stream(ctx, name)
		return err == nil && stream.CachedInfo().State.LastSeq > saved.LastSeq, err
	})
}

// Restore makes a stream from its backup, in the account where it now belongs.
func (s Streams) Restore(ctx context.Context, name string, head StreamHead, archive io.Reader) error {
	api := "$JS.API.STREAM.RESTORE." + name
	var begun struct {
		Subject string `json:"deliver_subject"`
	}
	if err := s.store.ask(ctx, api, electionTimeout, head, &begun); err != nil {
		return err
	}
	// An empty chunk is the last.
	for chunk, n := make([]byte, s.store.sliceBytes()), -1; n != 0; {
		var err error
		if n, err = io.ReadFull(archive, chunk); err != nil && !errors.Is(err, io.EOF) && !errors.Is(err, io.ErrUnexpectedEOF) {
			return err
		}
		if err := sendChunk(ctx, s.store.nc.to(api), begun.Subject, chunk[:n]); err != nil {
			return err
		}
	}
	return nil
}

// sendChunk repeats a chunk that reached nobody. In a cluster, the answer that
// names the subject can overtake the news that the stream's leader listens on it.
func sendChunk(ctx context.Context, nc *nats.Conn, subject string, chunk []byte) error {
	ctx, cancel := context.WithTimeout(ctx, transferTimeout)
	defer cancel()
	for began := time.Now(); ; {
		reply, err := nc.RequestWithContext(ctx, subject, chunk)
		if errors.Is(err, nats.ErrNoResponders) && time.Since(began) < restoreStall && Sleep(ctx, retryPause) {
			continue
		}
		if err != nil || len(reply.Data) == 0 {
			return err
		}
		return decodeAnswer(reply.Data, &struct{}{})
	}
}
