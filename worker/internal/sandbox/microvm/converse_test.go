package microvm

import (
	"context"
	"io"
	"net"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

// piped is a VM with one connection.
type piped struct {
	vm
	conn net.Conn
}

func (p piped) dial(context.Context) (io.ReadWriteCloser, error) { return p.conn, nil }

func TestOnlyTheGuestsSilenceEndsAConversation(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		host, guest := net.Pipe()
		go guest.Write([]byte("ab")) //nolint:errcheck // the reads fail with it
		heard := 0
		err := (&box{vm: piped{conn: host}}).converse(t.Context(), func(conn io.ReadWriter) error {
			for ; ; heard++ {
				time.Sleep(2 * silenceDeadline) // a slow store
				if _, err := conn.Read(make([]byte, 1)); err != nil {
					return err
				}
			}
		})
		if heard != 2 || !strings.Contains(err.Error(), "did not answer") {
			t.Errorf("got %v after %d bytes", err, heard)
		}
	})
}
