package guest

import (
	"context"
	"io"
	"net"
	"os"
	"strings"
	"time"
)

const (
	bundlePath = "/dev/shm/.sandfleet-ca.pem"
	// mostTunnels bounds what a program can make the runner hold. Further connections wait.
	mostTunnels = 256
)

var systemBundles = []string{"/etc/ssl/certs/ca-certificates.crt", "/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem"}

// proxy opens the port that leads to the worker's proxy, and returns the
// variables that make common tools use it.
func (r *Runner) proxy(ctx context.Context, ca []byte) (map[string]string, error) {
	listener, err := r.box.Listen(ctx)
	if err != nil {
		return nil, err
	}
	r.listener = listener
	go r.tunnelAll(listener)

	env := map[string]string{"NODE_USE_ENV_PROXY": "1"}
	for _, name := range []string{"http_proxy", "https_proxy"} {
		env[name] = "http://" + listener.Addr().String()
		env[strings.ToUpper(name)] = env[name]
	}
	if len(ca) == 0 {
		return env, nil
	}
	for _, name := range []string{
		"SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "PIP_CERT", "GIT_SSL_CAINFO", "NODE_EXTRA_CA_CERTS",
	} {
		env[name] = bundlePath
	}
	r.bundle = append(append(ca, '\n'), r.systemBundle()...)
	return env, r.trust()
}

func (r *Runner) systemBundle() []byte {
	root, err := os.OpenRoot(r.box.Root())
	if err != nil {
		return nil
	}
	defer root.Close()
	for _, name := range systemBundles {
		if bundle, err := root.ReadFile(name[1:]); err == nil {
			return bundle
		}
	}
	return nil
}

// trust writes the certificates that the sandbox's programs accept, if it has its own.
func (r *Runner) trust() error {
	if r.bundle == nil {
		return nil
	}
	return r.files.put(bundlePath, r.bundle)
}

func (r *Runner) tunnelAll(listener net.Listener) {
	open := make(chan struct{}, mostTunnels)
	for {
		open <- struct{}{}
		conn, err := listener.Accept()
		if err != nil {
			return
		}
		go func() {
			defer func() { <-open }()
			r.tunnel(conn)
		}()
	}
}

func (r *Runner) tunnel(conn net.Conn) {
	defer conn.Close()
	stream, err := r.mux.Open()
	if err != nil {
		return
	}
	sent := make(chan struct{})
	go func() {
		defer close(sent)
		_, _ = io.Copy(stream, conn)
		_ = stream.Close() // the answer can still be read
	}()
	_, _ = io.Copy(conn, stream)
	// Closing with input unread would reset the connection, and lose the answer's end.
	if tcp, ok := conn.(*net.TCPConn); ok {
		_ = tcp.CloseWrite()
	}
	_ = conn.SetReadDeadline(time.Now().Add(time.Second))
	<-sent
}
