//go:build linux

package main

import (
	"encoding/binary"
	"io"
	"net"
	"time"

	"github.com/hashicorp/yamux"
)

// The host opens every stream. The first three are, in order:
//
//	control  init sends 0, the host the time; the host then sends signals,
//	         and init ends with the exit code. Each is an int64.
//	stdout
//	stderr
//
// Each later one is a forwarded connection, and starts with its address and a newline.
type streams struct{ control, stdout, stderr net.Conn }

func openStreams(next func() (net.Conn, error)) (s streams, err error) {
	for _, stream := range []*net.Conn{&s.control, &s.stdout, &s.stderr} {
		if *stream, err = next(); err != nil {
			break
		}
	}
	return s, err
}

func (s streams) send(n int64) error { return binary.Write(s.control, binary.LittleEndian, n) }

func (s streams) receive() (n int64, err error) {
	err = binary.Read(s.control, binary.LittleEndian, &n)
	return n, err
}

// patient turns off yamux's timers: one emulated CPU can be busy for minutes.
func patient() *yamux.Config {
	config := yamux.DefaultConfig()
	config.EnableKeepAlive, config.StreamOpenTimeout, config.StreamCloseTimeout = false, 0, 0
	config.ConnectionWriteTimeout, config.LogOutput = time.Hour, io.Discard
	return config
}

// join copies both ways until both have ended. in is the reading side of stream.
func join(conn *net.TCPConn, stream net.Conn, in io.Reader) {
	defer conn.Close()
	sent := make(chan struct{})
	go func() {
		defer close(sent)
		_, _ = io.Copy(stream, conn)
		stream.Close() // closes only this direction
	}()
	_, _ = io.Copy(conn, in)
	_ = conn.CloseWrite()
	_, _ = io.Copy(io.Discard, in)
	<-sent
}
