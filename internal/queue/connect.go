package queue

import (
	"fmt"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/nats-io/nats.go"
)

// requestTimeout bounds one request to JetStream.
const requestTimeout = 3 * time.Second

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
