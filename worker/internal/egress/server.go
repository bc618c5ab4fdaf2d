package egress

import (
	"context"
	"io"
	"log"
	"net"
	"net/http"
	"sync"
	"time"
)

const (
	headerTimeout  = 30 * time.Second
	idleTimeout    = 90 * time.Second
	maxHeaderBytes = 64 << 10
)

// silent takes net/http's own messages, which quote what programs and hosts sent.
var silent = log.New(io.Discard, "", 0)

// serveHTTP serves one connection, and returns once that is closed and its
// handler has returned. The end of ctx closes it.
func serveHTTP(ctx context.Context, conn net.Conn, handle http.HandlerFunc) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	single := &singleConn{Conn: conn, closed: ctx.Done(), cancel: cancel}
	var handling sync.Mutex
	server := http.Server{
		Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			handling.Lock()
			defer handling.Unlock()
			if ctx.Err() == nil {
				handle(w, r)
			}
		}),
		BaseContext:                  func(net.Listener) context.Context { return ctx },
		ReadHeaderTimeout:            headerTimeout,
		IdleTimeout:                  idleTimeout,
		MaxHeaderBytes:               maxHeaderBytes,
		DisableGeneralOptionsHandler: true,
		ErrorLog:                     silent,
	}
	_ = server.Serve(single) // ends only with the listener's own error
	handling.Lock()
	defer handling.Unlock()
}

// singleConn is a connection, and the listener that accepts it once.
type singleConn struct {
	net.Conn
	accepted bool
	closed   <-chan struct{}
	cancel   context.CancelFunc
}

func (s *singleConn) Accept() (net.Conn, error) {
	if !s.accepted {
		s.accepted = true
		return s, nil
	}
	<-s.closed
	return nil, net.ErrClosed
}

func (s *singleConn) Addr() net.Addr { return s.LocalAddr() }

// Close also expires the deadlines, because a multiplexed stream that is
// closed goes on reading until the sandbox closes its side too.
func (s *singleConn) Close() error {
	defer s.cancel()
	err := s.Conn.Close()
	_ = s.SetDeadline(time.Now())
	return err
}

// replayConn reads from a buffer that has read ahead of its connection.
type replayConn struct {
	net.Conn
	reader io.Reader
}

func (c replayConn) Read(b []byte) (int, error) { return c.reader.Read(b) }
