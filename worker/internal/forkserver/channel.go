package forkserver

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"strconv"
	"strings"
	"sync"

	"golang.org/x/sys/unix"
)

// ErrChannelClosed means that the process behind a Channel has died.
var ErrChannelClosed = errors.New("the template has died")

// Channel directs a Python process that never runs a program itself: a
// template, or the server that starts templates. The other side is channel.py.
//
// A call is one packet, "NUMBER VERB WORDS", with descriptors attached. Its
// answer is "NUMBER ok WORDS" or "NUMBER failed REASON".
type Channel struct {
	conn *net.UnixConn
	done chan struct{}

	mu      sync.Mutex
	last    int
	waiting map[string]func(Answer)
}

// Answer is the outcome of a call. Its descriptors are the receiver's to close.
type Answer struct {
	Words []string
	FDs   []int
	Err   error
}

// Pair returns the two ends of a channel's socket.
func Pair() (ours, theirs *os.File, err error) {
	ends, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_SEQPACKET|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, nil, err
	}
	return os.NewFile(uintptr(ends[0]), "channel"), os.NewFile(uintptr(ends[1]), "channel"), nil
}

// NewChannel returns a channel and the socket for its other end.
func NewChannel() (*Channel, *os.File, error) {
	ours, theirs, err := Pair()
	if err != nil {
		return nil, nil, err
	}
	c, err := OpenChannel(ours)
	if err != nil {
		theirs.Close()
		return nil, nil, err
	}
	return c, theirs, nil
}

// OpenChannel takes over one end of a Pair.
func OpenChannel(end *os.File) (*Channel, error) {
	defer end.Close()
	conn, err := net.FileConn(end)
	if err != nil {
		return nil, err
	}
	c := &Channel{conn: conn.(*net.UnixConn), done: make(chan struct{}), waiting: map[string]func(Answer){}}
	go c.read()
	return c, nil
}

// Send makes a call. Unless it fails, answered is called exactly once and must not block.
func (c *Channel) Send(words string, fds []int, answered func(Answer)) error {
	c.mu.Lock()
	if c.waiting == nil {
		c.mu.Unlock()
		return ErrChannelClosed
	}
	c.last++
	number := strconv.Itoa(c.last)
	c.waiting[number] = answered
	c.mu.Unlock()

	var rights []byte
	if len(fds) > 0 {
		rights = unix.UnixRights(fds...)
	}
	if _, _, err := c.conn.WriteMsgUnix([]byte(number+" "+words), rights, nil); err != nil && c.claim(number) != nil {
		return fmt.Errorf("%w: %w", ErrChannelClosed, err)
	}
	return nil
}

// Call makes a call and waits for its answer.
func (c *Channel) Call(ctx context.Context, words string, fds ...int) Answer {
	answers := make(chan Answer, 1)
	if err := c.Send(words, fds, func(a Answer) { answers <- a }); err != nil {
		return Answer{Err: err}
	}
	select {
	case answer := <-answers:
		return answer
	case <-ctx.Done():
		go func() { CloseAll((<-answers).FDs) }()
		return Answer{Err: ctx.Err()}
	}
}

// Alive reports whether the other side is still there.
func (c *Channel) Alive() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.waiting != nil
}

// Close hangs up, which makes the other side exit.
func (c *Channel) Close() {
	_ = c.conn.Close()
	<-c.done
}

func (c *Channel) claim(number string) func(Answer) {
	c.mu.Lock()
	defer c.mu.Unlock()
	answered := c.waiting[number]
	delete(c.waiting, number)
	return answered
}

func (c *Channel) read() {
	defer close(c.done)
	for packet := make([]byte, 512); ; {
		n, fds, err := ReceiveFDs(c.conn, packet)
		words := strings.Fields(string(packet[:max(n, 0)]))
		if err != nil || len(words) < 2 {
			CloseAll(fds)
			break
		}
		answer := Answer{Words: words[2:], FDs: fds}
		if words[1] != "ok" {
			answer.Err = errors.New(strings.Join(answer.Words, " "))
		}
		if answered := c.claim(words[0]); answered != nil {
			answered(answer)
		} else {
			CloseAll(fds)
		}
	}
	_ = c.conn.Close()
	c.mu.Lock()
	unanswered := c.waiting
	c.waiting = nil
	c.mu.Unlock()
	for _, answered := range unanswered {
		answered(Answer{Err: ErrChannelClosed})
	}
}

// ReceiveFDs reads a message and the few descriptors that come with it.
func ReceiveFDs(conn *net.UnixConn, into []byte) (n int, fds []int, err error) {
	extra := make([]byte, unix.CmsgSpace(4*8))
	n, extraBytes, _, _, err := conn.ReadMsgUnix(into, extra)
	if messages, _ := unix.ParseSocketControlMessage(extra[:max(extraBytes, 0)]); len(messages) > 0 {
		fds, _ = unix.ParseUnixRights(&messages[0])
	}
	return n, fds, err
}

// CloseAll closes descriptors.
func CloseAll(fds []int) {
	for _, fd := range fds {
		unix.Close(fd)
	}
}
