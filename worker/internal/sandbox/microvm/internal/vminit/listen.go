package vminit

import (
	"io"

	"github.com/mdlayher/vsock"

	"github.com/sandfleet/sandfleet/vmimages/guestos"
	pb "github.com/sandfleet/sandfleet/worker/internal/agentproto"
)

// Port is the vsock port that init listens on.
const Port = 1024

// listen returns a function that waits for the host's next connection.
func listen(onVsock bool) (acceptFunc, error) {
	if onVsock {
		const anyCID = ^uint32(0)
		listener, err := vsock.ListenContextID(anyCID, Port, nil)
		return func() (io.ReadWriteCloser, error) { return listener.Accept() }, err
	}
	port, err := guestos.OpenSerialPort()
	if err != nil {
		return nil, err
	}
	line := pb.ListenLine(port)
	return func() (io.ReadWriteCloser, error) {
		stream, err := line.AcceptStream()
		return pb.Connection(stream), err
	}, nil
}
