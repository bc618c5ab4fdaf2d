package engine

import (
	"context"
	"sync"
	"time"

	"github.com/sandfleet/sandfleet/internal/session"
	"github.com/sandfleet/sandfleet/schema"
	"github.com/sandfleet/sandfleet/worker/internal/guest"
)

const (
	// eventOverhead is what holding an event costs beyond its text.
	eventOverhead = 16
	// followerPatience is how long a command with a full buffer waits for a reader.
	followerPatience = 5 * time.Second
	overtakenNotice  = "\n[sandfleet] Output is missing here, because it was not read in time.\n"
)

// command is the guest.Sink of a session.Command. It holds the latest output
// for whoever follows, and slows the command to the pace of one who keeps reading.
type command struct {
	session.Command
	limit          int64
	stdout, stderr splitter

	mu     sync.Mutex
	recent []piece
	held   int64
	// first numbers recent[0], and unseen the first piece that nobody has had.
	first, unseen int
	// changed is closed, and replaced, at each piece and at the end.
	changed chan struct{}
	// unread counts the bytes since a follower last took any, which signals taken.
	unread int64
	taken  chan struct{}
	ended  bool
	exit   guest.Exit
	err    error
}

type piece struct {
	stream schema.EventType
	data   []byte
}

func newCommand(c session.Command, limit int64) *command {
	return &command{Command: c, limit: limit, changed: make(chan struct{}), taken: make(chan struct{}, 1)}
}

func (c *command) Stdout(data []byte)         { c.add(schema.EventStdout, c.stdout.whole(data)) }
func (c *command) Stderr(data []byte)         { c.add(schema.EventStderr, c.stderr.whole(data)) }
func (c *command) Output([]byte, bool)        {}
func (c *command) Exception(schema.Exception) {}

func (c *command) add(stream schema.EventType, data []byte) {
	if len(data) == 0 {
		return
	}
	if c.hold(piece{stream, data}) {
		select {
		case <-c.taken:
		case <-time.After(followerPatience):
		}
	}
}

// hold reports whether p has filled the buffer. That happens once between
// reads, so a command that nobody follows waits only once.
func (c *command) hold(p piece) (filled bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	size := int64(len(p.data)) + eventOverhead
	c.recent = append(c.recent, p)
	for c.held += size; c.held > 2*c.limit && len(c.recent) > 1; c.first++ {
		c.held -= int64(len(c.recent[0].data)) + eventOverhead
		c.recent = c.recent[1:]
	}
	c.announce()
	select {
	case <-c.taken: // That was for earlier pieces.
	default:
	}
	c.unread += size
	return c.unread > c.limit && c.unread-size <= c.limit
}

func (c *command) announce() {
	close(c.changed)
	c.changed = make(chan struct{})
}

func (c *command) finish(exit guest.Exit, err error) {
	c.add(schema.EventStdout, c.stdout.held)
	c.add(schema.EventStderr, c.stderr.held)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.ended, c.exit, c.err = true, exit, err
	c.announce()
}

func (c *command) hasEnded() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.ended
}

// follow emits the command's output until it ends.
func (c *command) follow(ctx context.Context, emit func(schema.Event)) (guest.Exit, error) {
	c.mu.Lock()
	next := c.unseen
	c.mu.Unlock()
	for {
		c.mu.Lock()
		pieces, ended, changed := c.recent[max(next-c.first, 0):], c.ended, c.changed
		if next < c.first {
			pieces = append([]piece{{schema.EventStderr, []byte(overtakenNotice)}}, pieces...)
		}
		next = c.first + len(c.recent)
		c.unseen, c.unread = next, 0
		select {
		case c.taken <- struct{}{}:
		default:
		}
		c.mu.Unlock()
		for _, p := range pieces {
			if emit != nil {
				emit(textEvent(p.stream, p.data, nil))
			}
		}
		if ended {
			return c.exit, c.err
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return guest.Exit{}, ctx.Err()
		}
	}
}
