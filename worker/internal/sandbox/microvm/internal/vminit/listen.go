package vminit

import (
	"errors"
	"io"

	"github.com/mdlayher/vsock"

	"github.com/sandfleet/sandfleet/vmimages/guestos"
)

// Port is the vsock port that init listens on.
const Port = 1024

// listen returns a function that waits for the host's one connection.
func listen(onVsock bool) (accept func() (io.ReadWriteCloser, error), err error) {
	if !onVsock {
		port, err := guestos.OpenSerialPort()
		return func() (io.ReadWriteCloser, error) { return port, nil }, err
	}
	const anyCID = ^uint32(0)
	listener, err := vsock.ListenContextID(anyCID, Port, nil)
	return func() (io.ReadWriteCloser, error) {
		conn, err := listener.Accept()
		return conn, errors.Join(err, listener.Close())
	}, err
}
