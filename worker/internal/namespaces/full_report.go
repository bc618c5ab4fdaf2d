package namespaces

import (
	"encoding/json"
	"errors"
	"net"
	"os"

	"golang.org/x/sys/unix"

	"github.com/sandfleet/sandfleet/schema"
	"github.com/sandfleet/sandfleet/worker/internal/forkserver"
)

// The process that builds a Full sandbox's root has these descriptors, counted from
// the last that the agent inherits. It sends one report on the first.
const (
	reportFD = iota
	layerFD
)

// sendReport sends the descriptors, or the refusal that err holds. Any other error is left to standard error.
func (p fullPlan) sendReport(err error, fds ...int) error {
	socket := p.Inherited + reportFD
	defer forkserver.CloseAll(fds)
	if err == nil {
		defer unix.Close(socket) // after a failure, its end says that the last words have been written
		if len(fds) == 0 {
			return nil
		}
		return unix.Sendmsg(socket, []byte("null"), unix.UnixRights(fds...), nil, 0)
	}
	if refusal, ok := errors.AsType[*schema.Error](err); ok {
		encoded, _ := json.Marshal(refusal) // plain data always encodes
		_ = unix.Sendmsg(socket, encoded, nil, nil, 0)
	}
	return err
}

// awaitReport returns as many descriptors as are wanted, or none.
func awaitReport(socket *os.File, wanted int) ([]int, error) {
	conn, err := net.FileConn(socket)
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	report := make([]byte, 16<<10)
	n, fds, _ := forkserver.ReceiveFDs(conn.(*net.UnixConn), report)
	if len(fds) == wanted {
		return fds, nil
	}
	forkserver.CloseAll(fds)
	var refusal *schema.Error
	switch {
	case n <= 0:
		return nil, errors.New("build the root")
	case json.Unmarshal(report[:n], &refusal) == nil && refusal != nil:
		return nil, refusal
	}
	return nil, errors.New("the worker has too many open files")
}
