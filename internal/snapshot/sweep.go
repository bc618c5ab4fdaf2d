package snapshot

import (
	"context"
	"errors"
	"strings"
	"sync"
	"time"
)

const (
	// maxSweep bounds the chunks of one sweep, since each writer reads their names.
	maxSweep = 10_000
	// writerPoll is how often a sweep looks whether the writes that it waits for have ended.
	writerPoll = 100 * time.Millisecond
)

var errWritersBusy = errors.New("writes are still in progress")

// sweepOf says what a sweep deletes. No chunk has the name of a snapshot that is retired.
type sweepOf struct {
	scope Scope
	kind  Kind
	// unused returns those of the names that nothing needs.
	unused func(context.Context, []string) ([]string, error)
}

// sweep deletes those of the objects that prove to be unused, and counts them.
func (s *Store) sweep(ctx context.Context, of sweepOf, names []string, wait time.Duration) (deleted int, err error) {
	for most := maxSweep; len(names) > 0; {
		batch := names[:min(most, len(names))]
		n, err := s.sweepBatch(ctx, of, batch, wait)
		switch deleted += n; {
		case errors.Is(err, ErrFull) && len(batch) > 1:
			most = len(batch) / 2 // A full store may still have room for a shorter notice.
		case errors.Is(err, errWritersBusy):
			return deleted, nil
		case err != nil:
			return deleted, err
		default:
			names, most = names[len(batch):], min(2*most, maxSweep)
		}
	}
	return deleted, nil
}

// sweepBatch announces the objects, which keeps later writers off them. It waits
// for earlier writers to end, and then deletes what is still unused.
func (s *Store) sweepBatch(ctx context.Context, of sweepOf, names []string, wait time.Duration) (deleted int, err error) {
	scope := of.scope
	notice, err := s.takeLease(ctx, scope, Sweeps, strings.Join(names, "\n"))
	if err != nil {
		return 0, err
	}
	if err = s.awaitWriters(ctx, scope, notice, wait); err == nil {
		names, err = of.unused(ctx, names)
	}
	if err != nil {
		notice.release(ctx)
		return 0, err
	}
	var mu sync.Mutex
	err = each(ctx, len(names), func(ctx context.Context, i int) error {
		mu.Lock()
		err := notice.keep(ctx)
		ctx, cancel := context.WithDeadline(ctx, notice.written.Add(leaseTrust))
		mu.Unlock()
		defer cancel()
		if err == nil {
			err = s.backend.Delete(ctx, scope.key(of.kind, names[i]))
		}
		mu.Lock()
		defer mu.Unlock()
		if err == nil {
			deleted++
		}
		return err
	})
	// A deletion that failed may yet happen, so then the notice stays until it expires.
	if err == nil {
		notice.release(ctx)
	}
	return deleted, err
}

// awaitWriters waits for the writes that are in progress now, and no later ones.
func (s *Store) awaitWriters(ctx context.Context, scope Scope, notice *lease, wait time.Duration) error {
	writers, err := s.backend.List(ctx, scope, Writers)
	if err != nil {
		return err
	}
	for deadline := time.Now().Add(wait); len(writers) > 0; {
		held, err := s.held(ctx, writers[0])
		switch {
		case err != nil:
			return err
		case !held:
			writers = writers[1:]
			continue
		case !time.Now().Before(deadline):
			return errWritersBusy
		}
		select {
		case <-time.After(writerPoll):
		case <-ctx.Done():
			return ctx.Err()
		}
		if err := notice.keep(ctx); err != nil {
			return err
		}
	}
	return nil
}
