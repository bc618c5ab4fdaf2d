package snapshot

import (
	"context"
	"crypto/rand"
	"errors"
	"time"
)

const (
	// leaseTerm is how long others respect a lease after it was written.
	leaseTerm = time.Minute
	// leaseTrust is how long its holder relies on it. The rest of the term is for
	// clocks that differ, and for calls still on their way.
	leaseTrust = leaseTerm / 2
	leaseRenew = leaseTerm / 6
	// releaseTimeout bounds the deletion of a lease, which would expire anyway.
	releaseTimeout = 2 * time.Second

	// leaseHeader begins every lease, and gives its format.
	leaseHeader = "sandfleet-lease 1\n"
)

var errLapsed = errors.New("its lease on the snapshot store ran out")

// lease is an object that tells others of a write or a sweep in progress. It is
// renewed by use, so one whose holder has gone needs nobody to end it.
type lease struct {
	backend Backend
	key     Key
	body    []byte
	// written is when the last write of it that worked began.
	written time.Time
}

func (s *Store) takeLease(ctx context.Context, scope Scope, kind Kind, body string) (*lease, error) {
	l := &lease{backend: s.backend, key: scope.key(kind, rand.Text()), body: []byte(leaseHeader + body), written: time.Now()}
	if err := l.backend.Put(ctx, l.key, l.body); err != nil {
		return nil, err
	}
	return l, nil
}

// age goes by both clocks, since the monotonic one stops while a machine is suspended.
func (l *lease) age() time.Duration {
	return max(time.Since(l.written), time.Since(l.written.Round(0)))
}

// keep renews the lease if that is due. After errLapsed it is of no more use.
func (l *lease) keep(ctx context.Context) error {
	if l.age() < leaseRenew {
		return nil
	}
	began := time.Now()
	if l.age() < leaseTrust {
		if err := l.backend.Put(ctx, l.key, l.body); err != nil {
			return err
		}
	}
	if l.age() >= leaseTrust {
		return errLapsed
	}
	l.written = began
	return nil
}

func (l *lease) release(ctx context.Context) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), releaseTimeout)
	defer cancel()
	_ = l.backend.Delete(ctx, l.key)
}

// held reports whether another's lease is in force, and deletes it if it has expired.
func (s *Store) held(ctx context.Context, key Key) (bool, error) {
	info, err := s.backend.Stat(ctx, key)
	if err != nil && !errors.Is(err, ErrNotFound) {
		return false, err
	}
	if err != nil {
		return false, nil
	}
	if time.Since(info.Written) < leaseTerm {
		return true, nil
	}
	return false, s.backend.Delete(ctx, key)
}
