package egress

import (
	"bufio"
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"net/http"
	"strconv"
	"time"

	"github.com/sandfleet/sandfleet/internal/config"
)

const tlsHandshakeRecord = 22

// accessDenied is a fatal TLS alert, the most that can be said inside a tunnel
// that the proxy does not decrypt.
var accessDenied = []byte{21, 3, 3, 0, 2, 2, 49}

// relay joins the program to a host, and reads only the TLS server name.
func (c *client) relay(w http.ResponseWriter, r *http.Request, target config.Endpoint) {
	host, err := c.dial(r.Context(), target)
	if err != nil {
		c.refuse(w, r, target.String(), err)
		return
	}
	defer host.Close()
	defer context.AfterFunc(c.ctx, func() { host.Close() })()
	conn, reader, err := openTunnel(w)
	if err != nil {
		return
	}
	join(conn, host, func() error { return c.send(host, conn, reader, target) })
}

// halfCloser is a connection whose writing half can end alone.
type halfCloser interface {
	net.Conn
	CloseWrite() error
}

// join carries a tunnel until the host's side ends. send copies the program's side.
func join(conn net.Conn, host halfCloser, send func() error) {
	// The host's side starts at once, for protocols in which it speaks first.
	received := make(chan struct{})
	go func() {
		defer close(received)
		_, _ = io.Copy(conn, host)
		conn.Close()
	}()
	if send() == nil {
		_ = host.CloseWrite()
		_ = host.SetReadDeadline(time.Now().Add(idleTimeout))
	} else {
		host.Close()
	}
	<-received
}

// send copies the program's side of a tunnel to the host.
func (c *client) send(host io.Writer, conn net.Conn, reader *bufio.Reader, target config.Endpoint) error {
	var hello bytes.Buffer
	if startsTLS(reader) {
		name, err := serverName(replayConn{conn, io.TeeReader(reader, &hello)})
		if err == nil {
			err = checkServerName(name, target)
		}
		if err != nil {
			c.ledger.refused(target.String())
			_, _ = conn.Write(accessDenied)
			return err
		}
	}
	_, err := io.Copy(host, io.MultiReader(&hello, reader))
	return err
}

// intercept ends a tunnel here, so that its requests can be given a credential.
func (c *client) intercept(w http.ResponseWriter, target config.Endpoint) {
	conn, reader, err := openTunnel(w)
	if err != nil {
		return
	}
	defer conn.Close()
	scheme, inner := "http", net.Conn(replayConn{conn, reader})
	var misnamed error
	if startsTLS(reader) {
		scheme = "https"
		inner = tls.Server(inner, &tls.Config{
			NextProtos: []string{"http/1.1"},
			// A wrong name still gets the target's certificate, so that a client
			// which goes on can be told why it is refused.
			GetCertificate: func(hello *tls.ClientHelloInfo) (*tls.Certificate, error) {
				if misnamed = checkServerName(hello.ServerName, target); misnamed != nil {
					c.ledger.refused(target.String())
				}
				return c.authority.certificate(target)
			},
			SessionTicketsDisabled: true,
		})
	}
	serveHTTP(c.ctx, inner, func(w http.ResponseWriter, r *http.Request) {
		if err := errors.Join(misnamed, checkHost(r, target)); err != nil {
			c.refuse(w, r, target.String(), err)
			return
		}
		c.forward(w, r, scheme, target)
	})
}

// openTunnel accepts a CONNECT. Read from the reader, not the connection.
func openTunnel(w http.ResponseWriter) (net.Conn, *bufio.Reader, error) {
	conn, buffered, err := http.NewResponseController(w).Hijack()
	if err != nil {
		return nil, nil, err
	}
	if _, err := io.WriteString(conn, "HTTP/1.1 200 Connection established\r\n\r\n"); err != nil {
		conn.Close()
		return nil, nil, err
	}
	return conn, buffered.Reader, nil
}

func startsTLS(reader *bufio.Reader) bool {
	first, err := reader.Peek(1)
	return err == nil && first[0] == tlsHandshakeRecord
}

// serverName reads a ClientHello and answers nothing.
func serverName(conn net.Conn) (string, error) {
	var name *string
	err := tls.Server(muteConn{conn}, &tls.Config{
		GetConfigForClient: func(hello *tls.ClientHelloInfo) (*tls.Config, error) {
			name = &hello.ServerName
			return nil, io.EOF
		},
	}).Handshake()
	if name == nil {
		return "", err
	}
	return *name, nil
}

type muteConn struct{ net.Conn }

func (muteConn) Write(b []byte) (int, error) { return len(b), nil }

// checkServerName stops a tunnel to one name of a shared front end from
// reaching another. TLS sends no name for an address.
func checkServerName(name string, target config.Endpoint) error {
	if _, literal := target.Addr(); literal && name == "" || names(name, target) {
		return nil
	}
	return refused(http.StatusForbidden, "the TLS server name (SNI) must agree with the tunnel's target, %s", target)
}

func checkHost(r *http.Request, target config.Endpoint) error {
	if r.Method == http.MethodConnect || !names(r.Host, target) {
		return refused(http.StatusForbidden, "the Host header must agree with the tunnel's target, %s", target)
	}
	return nil
}

func names(authority string, target config.Endpoint) bool {
	named, err := endpointOf(authority, strconv.Itoa(int(target.Port)))
	return err == nil && named == target
}
