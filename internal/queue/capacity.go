package queue

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/nats-io/nats.go/jetstream"
)

const (
	codeSubjectsOverlap jetstream.ErrorCode = 10065

	// The capacity is sought up to maxCapacity, to within capacityStep.
	maxCapacity  = 1 << 50
	capacityStep = 64 << 10
	// capacityFor is how long the answer stands. A reload of NATS can raise it.
	capacityFor = time.Minute
)

// capacity finds a server's max_file_store, which NATS tells no client. It does refuse a
// stream that asks for more, and does so before it looks at the stream's subjects. So an update
// that also claims another stream's subjects changes nothing, and its error says whether the size fits.
type capacity struct {
	mu         sync.Mutex
	bytes      int64
	connection uint64
	at         time.Time
}

// unreserved returns what no stream has reserved of the store, or zero if NATS will not say.
func (c *capacity) unreserved(ctx context.Context, s *store) int64 {
	c.mu.Lock()
	defer c.mu.Unlock()
	if now := s.Connections(); now != c.connection || time.Since(c.at) > capacityFor {
		c.connection, c.at = now, time.Now()
		if found, err := seekCapacity(ctx, s); err == nil {
			c.bytes = found
		} else {
			c.at = c.at.Add(Lease - capacityFor) // The last answer stands in until then.
		}
	}
	return c.bytes
}

func (c *capacity) expire() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.at = time.Time{}
}

func seekCapacity(ctx context.Context, s *store) (int64, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	stream, err := s.js.Stream(ctx, poolsStream)
	if err != nil {
		return 0, err
	}
	// Without the notes' stream, the update would go through.
	if _, err := s.js.Stream(ctx, notesStream); err != nil {
		return 0, err
	}
	trial := stream.CachedInfo().Config
	trial.Subjects = append(trial.Subjects, notesSubjects)
	fits, tooLarge := int64(0), int64(maxCapacity)
	for tooLarge-fits > capacityStep {
		trial.MaxBytes = (fits + tooLarge) / 2
		_, err := s.js.UpdateStream(ctx, trial)
		switch refusal, _ := errors.AsType[*jetstream.APIError](err); {
		case refusal != nil && refusal.ErrorCode == codeSubjectsOverlap:
			fits = trial.MaxBytes
		case refusal != nil && refusal.ErrorCode == codeStorageFull:
			tooLarge = trial.MaxBytes
		default:
			return 0, errors.Join(errors.New("NATS does not say what fits"), err)
		}
	}
	if tooLarge == maxCapacity {
		return 0, nil
	}
	return fits, nil
}
