package dispatcher

import (
	"context"
	"errors"
	"testing"
)

func TestDispatchersTogetherLeaveRoomForResults(t *testing.T) {
	const limit = 16 << 20
	for _, size := range []int{100, 50 << 10, 1 << 20, 7 << 20} {
		var stored int64
		read := func(context.Context) (int64, int64, error) { return stored, 0, nil }
		dispatchers := []*space{newSpace(limit, read), newSpace(limit, read), newSpace(limit, read)}
		var err error
		for n := 0; err == nil && stored <= limit; n++ {
			err = dispatchers[n%3].admit(t.Context(), size, func() error {
				stored += int64(size) + jobOverhead
				return nil
			})
		}
		if !errors.Is(err, errStoreFull) || stored+int64(size)+jobOverhead <= limit/4*3 || stored > limit/4*3+2*limit/unmeasuredShare {
			t.Errorf("jobs of %d bytes: %v at %d bytes", size, err, stored)
		}
	}
}

func TestAJobOnItsWayHoldsItsRoom(t *testing.T) {
	s := newSpace(0, func(context.Context) (int64, int64, error) { return 0, 4 << 20, nil })
	if err := s.measure(t.Context()); err != nil {
		t.Fatal(err)
	}
	second := func() error { return s.admit(t.Context(), 2<<20, func() error { return nil }) }
	if err := s.admit(t.Context(), 2<<20, second); !errors.Is(err, errStoreFull) {
		t.Errorf("got %v", err)
	}
}
