package agent

import (
	"context"
	"sync"
	"time"

	"google.golang.org/protobuf/proto"

	pb "github.com/sandfleet/sandfleet/worker/internal/agentproto"
)

const (
	// eventOverhead is what holding an event costs beyond its data.
	eventOverhead = 128
	// replayBytes of what has been sent are kept. That is more than a lost
	// connection can have swallowed, so no reader need acknowledge anything.
	replayBytes = pb.WindowBytes + 2*pb.ChunkBytes
	// waitForReader is how long a command with a full log waits for one.
	waitForReader = 5 * time.Second
	// mostLogBytes bounds what a command may ask to have kept.
	mostLogBytes = 16 << 20
)

// log is the bounded, numbered output of one run. A full log slows its program
// to the pace of the reader. A lossy one gives up on a reader who does not come,
// and then forgets its oldest events.
type log struct {
	// room is how much may wait for a reader, and keep how much stays afterwards.
	room, keep int64
	lossy      bool

	mu     sync.Mutex
	events []*pb.Event
	// first numbers events[0], and unsent the first event that nobody has been sent.
	first, unsent          uint64
	sentBytes, unsentBytes int64
	// unheeded is set while nobody reads a lossy log, and released once nobody ever will.
	unheeded, released bool
	// changed, if anyone waits, is closed at the next change.
	changed chan struct{}
}

func newLog(program *pb.Program) *log {
	if program.Mode != pb.Program_COMMAND {
		return &log{room: pb.WindowBytes, keep: replayBytes}
	}
	room := min(program.LogBytes, mostLogBytes)
	return &log{room: room, keep: max(room, replayBytes), lossy: true}
}

func cost(event *pb.Event) int64 { return int64(len(event.Data)) + eventOverhead }

// add appends an event, and waits until the log has room again or ctx ends.
func (l *log) add(ctx context.Context, event *pb.Event) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.released {
		return
	}
	event.Number = l.first + uint64(len(l.events))
	l.events, l.unsentBytes = append(l.events, event), l.unsentBytes+cost(event)
	l.announce()
	for l.unsentBytes > l.room && !l.unheeded && !l.released && event.Exit == nil && ctx.Err() == nil {
		var giveUp <-chan time.Time
		if l.lossy {
			giveUp = time.After(waitForReader)
		}
		l.unheeded = !l.wait(ctx, giveUp) && l.lossy
	}
	for l.unheeded && l.sentBytes+l.unsentBytes > l.room+l.keep && len(l.events) > 1 {
		l.dropOldest()
	}
}

func (l *log) dropOldest() {
	if l.first < l.unsent {
		l.sentBytes -= cost(l.events[0])
	} else {
		l.unsent, l.unsentBytes = l.unsent+1, l.unsentBytes-cost(l.events[0])
	}
	l.events[0] = nil
	l.first, l.events = l.first+1, l.events[1:]
}

// send passes on the events from a number on, up to the exit.
func (l *log) send(ctx context.Context, stream *pb.Stream, from uint64) error {
	for {
		frames, last := l.next(ctx, from)
		if last == nil || ctx.Err() != nil {
			return ctx.Err()
		}
		if err := stream.Send(frames...); err != nil {
			return err
		}
		from = last.Number + 1
		if l.sent(from); last.Exit != nil {
			return nil
		}
	}
}

// next waits for events, and returns about a chunk's worth. A reader who has had
// the exit gets it again.
func (l *log) next(ctx context.Context, from uint64) (frames []proto.Message, last *pb.Event) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for !l.released {
		start, size := max(from, l.first)-l.first, int64(0)
		if n := uint64(len(l.events)); n > 0 && l.events[n-1].Exit != nil {
			start = min(start, n-1)
		}
		for i := start; i < uint64(len(l.events)) && size < pb.ChunkBytes; i++ {
			last = l.events[i]
			frames, size = append(frames, &pb.Frame{Body: &pb.Frame_Event{Event: last}}), size+cost(last)
		}
		if last != nil || ctx.Err() != nil {
			break
		}
		l.wait(ctx, nil)
	}
	return frames, last
}

// sent notes that the events before a number are on their way.
func (l *log) sent(before uint64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.released {
		return
	}
	for ; l.unsent < before; l.unsent++ {
		size := cost(l.events[l.unsent-l.first])
		l.sentBytes, l.unsentBytes = l.sentBytes+size, l.unsentBytes-size
	}
	for l.first < l.unsent && l.sentBytes-cost(l.events[0]) >= l.keep {
		l.dropOldest()
	}
	l.unheeded = false
	l.announce()
}

// release empties the log for good.
func (l *log) release() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.released, l.events = true, nil
	l.announce()
}

func (l *log) announce() {
	if l.changed != nil {
		close(l.changed)
		l.changed = nil
	}
}

// wait lets go of the lock meanwhile, and reports whether the log changed.
func (l *log) wait(ctx context.Context, giveUp <-chan time.Time) bool {
	if l.changed == nil {
		l.changed = make(chan struct{})
	}
	changed := l.changed
	l.mu.Unlock()
	defer l.mu.Lock()
	select {
	case <-changed:
		return true
	case <-giveUp:
	case <-ctx.Done():
	}
	return false
}
