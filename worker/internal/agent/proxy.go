package agent

import (
	"errors"
	"io"
	"net"
	"os"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	pb "github.com/sandfleet/sandfleet/worker/internal/agentproto"
)

const (
	bundlePath = "/dev/shm/.sandfleet-ca.pem"
	// aptPath is for apt, which takes certificates from no variable.
	aptPath = "/dev/shm/.sandfleet-apt.conf"
	// proxyPort is the same in every sandbox, so that variables which a build has saved still lead to the proxy.
	proxyPort = 61080
	// mostTunnels bounds what a program can make the agent hold. Further connections wait.
	mostTunnels     = 256
	mostBundleBytes = 4 << 20
)

var systemBundles = []string{"/etc/ssl/certs/ca-certificates.crt", "/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem"}

// proxy leads the proxy port to the caller's connection, and returns the
// variables that make common tools use it.
func (a *Agent) proxy(c call, ca []byte) (*pb.Frame, error) {
	address, err := a.listen(c)
	if err != nil {
		return nil, err
	}
	env := map[string]string{"NODE_USE_ENV_PROXY": "1"}
	answer := &pb.Frame{Body: &pb.Frame_Proxy{Proxy: &pb.Proxy{Env: env}}}
	for _, name := range []string{"http_proxy", "https_proxy"} {
		env[name] = "http://" + address.String()
		env[strings.ToUpper(name)] = env[name]
	}
	if len(ca) == 0 {
		return answer, nil
	}
	for _, name := range []string{
		"SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "PIP_CERT", "GIT_SSL_CAINFO", "NODE_EXTRA_CA_CERTS",
	} {
		env[name] = bundlePath
	}
	env["APT_CONFIG"] = aptPath
	trusted := map[string][]byte{
		bundlePath: slices.Concat(ca, []byte("\n"), a.systemBundle()),
		aptPath:    []byte(`Acquire::https::CAInfo "` + bundlePath + "\";\n"),
	}
	a.mu.Lock()
	a.trusted = trusted
	a.mu.Unlock()
	return answer, a.trust()
}

func (a *Agent) listen(c call) (net.Addr, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.tunnels = c.mux
	if a.listener != nil {
		return a.listener.Addr(), nil
	}
	fd, err := a.wall.Socket(c.ctx, unix.AF_INET)
	if err != nil {
		return nil, err
	}
	file := os.NewFile(uintptr(fd), "listener")
	defer file.Close()
	bind := func(port int) error {
		return unix.Bind(fd, &unix.SockaddrInet4{Addr: [4]byte{127, 0, 0, 1}, Port: port})
	}
	if err = bind(proxyPort); errors.Is(err, unix.EADDRINUSE) {
		err = bind(0)
	}
	if err := errors.Join(err, unix.Listen(fd, 128)); err != nil {
		return nil, err
	}
	listener, err := net.FileListener(file)
	if err != nil {
		return nil, err
	}
	a.listener = listener
	go a.tunnelAll(listener)
	return listener.Addr(), nil
}

func (a *Agent) systemBundle() []byte {
	for _, name := range systemBundles {
		if file, _, err := a.files.as(false).openFile(name); err == nil {
			defer file.Close()
			bundle, _ := io.ReadAll(io.LimitReader(file, mostBundleBytes))
			return bundle
		}
	}
	return nil
}

// trust writes the certificates that the sandbox's programs accept, if it has its own.
func (a *Agent) trust() (err error) {
	a.mu.Lock()
	trusted := a.trusted
	a.mu.Unlock()
	for name, content := range trusted {
		err = errors.Join(err, a.files.as(false).put(name, content))
	}
	return err
}

func (a *Agent) tunnelAll(listener net.Listener) {
	open := make(chan struct{}, mostTunnels)
	for {
		open <- struct{}{}
		conn, err := listener.Accept()
		if err != nil {
			return
		}
		a.mu.Lock()
		mux := a.tunnels
		a.mu.Unlock()
		go func() {
			defer func() { <-open }()
			defer conn.Close()
			if stream, err := mux.Open(); err == nil {
				join(conn, stream)
			}
		}()
	}
}

// join copies both ways between a connection in the sandbox and a stream.
func join(conn, stream net.Conn) {
	sent := make(chan struct{})
	go func() {
		defer close(sent)
		_, _ = io.Copy(stream, conn)
		_ = stream.Close() // the other way stays open
	}()
	_, _ = io.Copy(conn, stream)
	// Closing with input unread would reset the connection, and lose the end of what was sent.
	if tcp, ok := conn.(*net.TCPConn); ok {
		_ = tcp.CloseWrite()
	}
	_ = conn.SetReadDeadline(time.Now().Add(time.Second))
	<-sent
}
