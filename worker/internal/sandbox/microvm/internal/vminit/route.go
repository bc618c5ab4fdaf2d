package vminit

import (
	"context"
	"encoding/binary"
	"io"

	"github.com/sandfleet/sandfleet/worker/internal/agent"
	"github.com/sandfleet/sandfleet/worker/internal/namespaces"
)

// Version is that of all that the host says to a guest that is awake. A saved guest
// keeps the init that it booted with, so nothing here may change its meaning: add a
// Destination, raise this, and use it only on a guest whose version has it.
const Version = 1

// Destination is the first byte of a connection to a guest that is awake.
type Destination byte

// The destinations.
const (
	ToAgent   Destination = 'a'
	ToMeter   Destination = 'm'
	toRefresh Destination = 'r'
	toTidy    Destination = 't'
	toExport  Destination = 'x'
	toFaults  Destination = 'f'
)

// Send begins a new connection.
func (d Destination) Send(conn io.Writer) error {
	_, err := conn.Write([]byte{byte(d)})
	return err
}

// route serves a connection. Where init itself fails, the host sees it end with no answer.
func (g *guest) route(conn io.ReadWriteCloser, box namespaces.Sandbox) {
	defer conn.Close()
	to := make([]byte, 1)
	_, _ = io.ReadFull(conn, to)
	switch Destination(to[0]) {
	case ToAgent:
		box.Serve(conn)
	case ToMeter:
		agent.ServeMeter(conn, box.Controller())
	case toRefresh:
		if obey(conn, reseed) == nil {
			_ = obey(conn, setClock)
		}
	case toExport:
		_ = box.ServeExport(context.Background(), conn)
	case toFaults:
		_ = binary.Write(conn, binary.LittleEndian, faultsSinceBoot()-g.faultsWhenSaved)
	case toTidy:
		_ = obey(conn, tidy)
	}
}
