package queue

import (
	"context"
	"errors"
	"math/rand/v2"
	"strconv"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

// Seat is one of the max_running places that a tenant has over all images and sessions, in the
// whole fleet or else in a tier's own account. Unless renewed, it is free after a Lease.
type Seat struct {
	store  *store
	tenant string
	number int

	mu  sync.Mutex
	seq uint64 // zero once released
	// passed is set while the seat waits for another holder.
	passed bool
}

func seatSubject(tenant, seat string) string { return "sandfleet.seats." + tenant + "." + seat }
func vacatedSubject(tenant string) string    { return "sandfleet.vacated." + tenant }

// Seats holds tenants to their max_running.
type Seats struct{ store *store }

// Take returns a free one of the tenant's seats, or nil if all are taken.
func (s Seats) Take(ctx context.Context, tenant string, seats int) (*Seat, error) {
	var taken map[string]uint64
	for len(taken) < seats {
		seat := &Seat{store: s.store, tenant: tenant}
		for seat.number = rand.IntN(seats); taken[seat.subject()] > 0; {
			seat.number = (seat.number + 1) % seats
		}
		err := seat.write(ctx, 0)
		if err == nil {
			return seat, nil
		}
		if !errors.Is(err, errConflict) {
			return nil, err
		}
		if taken, err = s.taken(ctx, tenant); err != nil {
			return nil, err
		}
	}
	return nil, nil
}

func (s Seats) taken(ctx context.Context, tenant string) (map[string]uint64, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	// Info changes the handle, so this one is not shared.
	stream, err := s.store.js.Stream(ctx, seatsStream)
	if err != nil {
		return nil, err
	}
	info, err := stream.Info(ctx, jetstream.WithSubjectFilter(seatSubject(tenant, "*")))
	if err != nil {
		return nil, err
	}
	return info.State.Subjects, nil
}

// Await is Take, repeated until there is a seat or ctx ends.
func (s Seats) Await(ctx context.Context, tenant string, seats func() int) (*Seat, error) {
	vacated := make(chan struct{}, 1)
	sub, err := s.store.nc.Subscribe(vacatedSubject(tenant), func(*nats.Msg) { signal(vacated) })
	if err != nil {
		return nil, err
	}
	defer func() { _ = sub.Unsubscribe() }()
	for {
		n := seats()
		if n == 0 {
			return nil, nil // The cap was lifted.
		}
		if seat, _ := s.Take(ctx, tenant, n); seat != nil {
			return seat, nil
		}
		select {
		case <-vacated:
		case <-time.After(Heartbeat): // A dead worker's seat lapses unannounced.
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		}
	}
}

func (s *Seat) subject() string { return seatSubject(s.tenant, strconv.Itoa(s.number)) }

func (s *Seat) write(ctx context.Context, over uint64) error {
	seq, err := s.store.publish(ctx, &nats.Msg{Subject: s.subject()}, jetstream.WithExpectLastSequencePerSubject(over))
	if err == nil {
		s.seq = seq
	}
	return err
}

// Renew keeps the seat, or takes it again if it lapsed and is still free. Like
// Release, it does nothing to a nil or released seat.
func (s *Seat) Renew(ctx context.Context) {
	if s == nil || !s.mu.TryLock() {
		return
	}
	defer s.mu.Unlock()
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	if s.seq != 0 && !s.passed && errors.Is(s.write(ctx, s.seq), errConflict) {
		_ = s.write(ctx, 0)
	}
}

// Release frees the seat.
func (s *Seat) Release() {
	if s == nil {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.seq != 0 && !s.passed && s.store.delete(context.Background(), seatsStream, s.seq) == nil {
		_ = s.store.nc.Publish(vacatedSubject(s.tenant), nil)
	}
	s.seq = 0
}

// SeatPass lets one other process take over a seat, which is never free in between.
type SeatPass struct {
	Number int    `json:"number"`
	Seq    uint64 `json:"seq"`
	// Until keeps it from matching a seat of a server that has restarted.
	Until time.Time `json:"until"`
}

// Pass stops renewals and releases until keep is called. Unless it is taken over, the seat lapses.
func (s *Seat) Pass() (pass SeatPass, keep func()) {
	if s == nil {
		return pass, func() {}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.passed = true
	return SeatPass{s.number, s.seq, time.Now().Add(Lease).UTC()}, func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.passed = false
	}
}

// TakeOver returns the seat that was passed on, or nil if that is no longer to be had.
func (s Seats) TakeOver(ctx context.Context, tenant string, pass SeatPass) *Seat {
	seat := &Seat{store: s.store, tenant: tenant, number: pass.Number}
	if time.Now().After(pass.Until) || seat.write(ctx, pass.Seq) != nil {
		return nil
	}
	return seat
}

// signal wakes the reader of a channel that has room for one.
func signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
