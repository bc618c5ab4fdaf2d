package agent

import (
	"testing"
	"testing/synctest"
	"time"

	pb "github.com/sandfleet/sandfleet/worker/internal/agentproto"
)

// fill adds chunks in the background, and counts those that the log has taken.
func fill(t *testing.T, l *log, chunks int) *int {
	added := new(0)
	go func() {
		for range chunks {
			l.add(t.Context(), &pb.Event{Data: make([]byte, pb.ChunkBytes)})
			*added++
		}
	}()
	synctest.Wait()
	return added
}

func TestAJobWaitsForItsReaderAndCanReplayAWindow(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := newLog(&pb.Program{})
		added := fill(t, l, 100)
		if time.Sleep(time.Hour); *added > 4 {
			t.Fatalf("%d chunks went in with no reader", *added)
		}
		for next := uint64(0); next < 100; next++ {
			if _, event := l.next(t.Context(), next); event.Number != next {
				t.Fatalf("got event %d, want %d", event.Number, next)
			}
			l.sent(next + 1)
			synctest.Wait()
			replayed := next - min(next, pb.WindowBytes/pb.ChunkBytes)
			if _, event := l.next(t.Context(), replayed); event.Number != replayed || len(l.events) > 12 {
				t.Fatalf("after event %d the log holds %d, from %d", next, len(l.events), event.Number)
			}
		}
	})
}

func TestACommandThatNobodyReadsWaitsOnceAndKeepsItsLatest(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := newLog(&pb.Program{Mode: pb.Program_COMMAND, LogBytes: 1 << 20})
		added := fill(t, l, 1000)
		time.Sleep(waitForReader)
		synctest.Wait()
		if _, oldest := l.next(t.Context(), 0); *added != 1000 || oldest.Number < 960 || oldest.Number > 984 {
			t.Errorf("%d chunks went in, and the oldest left is %d", *added, oldest.Number)
		}
	})
}
