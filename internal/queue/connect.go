package queue

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/sandfleet/sandfleet/schema"
)

// callTimeout bounds one request to JetStream.
const callTimeout = 3 * time.Second

// Server says how to reach NATS.
type Server struct {
	// URL is one address, or several with commas between.
	URL     string
	Options []nats.Option
}

// Dial returns at once with a connection that keeps trying for ever. While it is
// down, sending fails: a buffer could deliver a job long after it was refused.
func (s Server) Dial(name string, log hclog.Logger, more ...nats.Option) (*nats.Conn, error) {
	complain := throttled(log)
	options := []nats.Option{
		nats.Name("sandfleet " + name),
		nats.RetryOnFailedConnect(true), nats.MaxReconnects(-1), nats.IgnoreAuthErrorAbort(),
		nats.ReconnectWait(200 * time.Millisecond), nats.ReconnectJitter(100*time.Millisecond, 100*time.Millisecond),
		nats.ReconnectBufSize(-1), nats.FlusherTimeout(Lease), nats.NoCallbacksAfterClientClose(),
		// A frozen server must be noticed, and left, within one lease.
		nats.PingInterval(1500 * time.Millisecond), nats.MaxPingsOutstanding(2),
		nats.DisconnectErrHandler(func(_ *nats.Conn, err error) { log.Warn("lost the connection to NATS", "error", err) }),
		nats.ReconnectHandler(func(nc *nats.Conn) { log.Info("connected to NATS", "server", nc.ConnectedUrlRedacted()) }),
		nats.ReconnectErrHandler(func(_ *nats.Conn, err error) { complain("cannot reach NATS; still trying", err) }),
		nats.ErrorHandler(func(_ *nats.Conn, _ *nats.Subscription, err error) { complain("NATS reported an error", err) }),
	}
	nc, err := nats.Connect(s.URL, append(append(options, s.Options...), more...)...)
	if err != nil {
		return nil, fmt.Errorf("connect to NATS: %w", err)
	}
	return nc, nil
}

// throttled returns a function that logs at most one warning in ten seconds.
func throttled(log hclog.Logger) func(string, error) {
	var mu sync.Mutex
	var last time.Time
	return func(message string, err error) {
		mu.Lock()
		defer mu.Unlock()
		if time.Since(last) > 10*time.Second {
			last = time.Now()
			log.Warn(message, "error", err)
		}
	}
}

// Queue is one process's view of the fleet. It is safe for concurrent use.
type Queue struct {
	nc      *nats.Conn
	js      jetstream.JetStream
	streams sync.Map // name to jetstream.Stream
	replies replies
}

// ForDispatcher connects with a dispatcher's inbox.
func ForDispatcher(s Server, log hclog.Logger) (*Queue, error) { return open(s, dispatcherUser, log) }

// ForWorker connects with the inbox of a tier's workers.
func ForWorker(s Server, tier schema.Tier, log hclog.Logger) (*Queue, error) {
	return open(s, workerUser(tier), log)
}

func open(s Server, role string, log hclog.Logger) (*Queue, error) {
	nc, err := s.Dial(role, log, nats.CustomInboxPrefix(inbox(role)))
	if err != nil {
		return nil, err
	}
	js, err := jetstream.New(nc, jetstream.WithDefaultTimeout(callTimeout))
	if err != nil {
		nc.Close()
		return nil, err
	}
	return &Queue{nc: nc, js: js, replies: replies{name: NewInstance()}}, nil
}

// Flush waits briefly until the server has seen all that was sent.
func (q *Queue) Flush() {
	if q.Connected() {
		_ = q.nc.FlushTimeout(time.Second)
	}
}

// Close flushes and disconnects.
func (q *Queue) Close() {
	q.Flush()
	q.nc.Close()
}

// Connected reports whether NATS can be reached, as far as is known.
func (q *Queue) Connected() bool { return q.nc.IsConnected() }

// Connections returns a number that rises with each new connection.
func (q *Queue) Connections() uint64 { return q.nc.Stats().Reconnects + 1 }

// InProcess reports whether the server is in this process, where silence can
// mean a slow machine but never a partition.
func (q *Queue) InProcess() bool { return q.nc.Opts.InProcessServer != nil }

// sliceBytes is the most data that goes in one message. Half the server's limit
// leaves room for headers, and for the base64 in which messages are read back.
func (q *Queue) sliceBytes() int {
	const most = 256 << 10
	if limit := int(q.nc.MaxPayload()); limit > 0 {
		return min(most, limit/2)
	}
	return most
}

func (q *Queue) stream(ctx context.Context, name string) (jetstream.Stream, error) {
	if known, ok := q.streams.Load(name); ok {
		return known.(jetstream.Stream), nil
	}
	stream, err := q.js.Stream(ctx, name)
	if err == nil {
		q.streams.Store(name, stream)
	}
	return stream, err
}

// onStream makes one bounded request to a stream.
func onStream[T any](ctx context.Context, q *Queue, name string, do func(context.Context, jetstream.Stream) (T, error)) (T, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	stream, err := q.stream(ctx, name)
	if err != nil {
		return *new(T), err
	}
	return do(ctx, stream)
}

// last returns the newest message that matches filter, or nil. The stream's
// leader answers, so the message is never stale.
func (q *Queue) last(ctx context.Context, name, filter string) (*jetstream.RawStreamMsg, error) {
	return orNil(onStream(ctx, q, name, func(ctx context.Context, s jetstream.Stream) (*jetstream.RawStreamMsg, error) {
		return s.GetLastMsgForSubject(ctx, filter)
	}))
}

// next returns the first message from seq on that matches filter, or nil.
func (q *Queue) next(ctx context.Context, name, filter string, seq uint64) (*jetstream.RawStreamMsg, error) {
	return orNil(onStream(ctx, q, name, func(ctx context.Context, s jetstream.Stream) (*jetstream.RawStreamMsg, error) {
		return s.GetMsg(ctx, seq, jetstream.WithGetMsgSubject(filter))
	}))
}

func orNil(msg *jetstream.RawStreamMsg, err error) (*jetstream.RawStreamMsg, error) {
	if errors.Is(err, jetstream.ErrMsgNotFound) {
		return nil, nil
	}
	return msg, err
}

func (q *Queue) purge(ctx context.Context, name string, what ...jetstream.StreamPurgeOpt) error {
	_, err := onStream(ctx, q, name, func(ctx context.Context, s jetstream.Stream) (any, error) { return nil, s.Purge(ctx, what...) })
	return err
}

func (q *Queue) delete(ctx context.Context, name string, seq uint64) error {
	_, err := onStream(ctx, q, name, func(ctx context.Context, s jetstream.Stream) (any, error) { return nil, s.DeleteMsg(ctx, seq) })
	return err
}
