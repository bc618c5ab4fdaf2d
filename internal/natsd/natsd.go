// Package natsd runs a real nats-server inside the process.
package natsd

import (
	"context"
	"crypto/sha256"
	"fmt"
	"net"
	"os"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"

	"github.com/sandfleet/sandfleet/internal/config"
	"github.com/sandfleet/sandfleet/internal/queue"
)

// Options configures the server.
type Options struct {
	// Listen is the address for outside clients. Empty means that there are none.
	Listen string
	Dir    string
	// Throwaway skips fsync, for a store that nobody will read after a crash.
	Throwaway bool
	// MaxStoreBytes of zero leaves the limit to the server, which goes by free space.
	MaxStoreBytes int64
	Policy        *config.File
	Log           hclog.Logger
}

// Server is a running nats-server with JetStream. It starts anew after a failed write.
type Server struct {
	server  atomic.Pointer[server.Server]
	auth    *auth
	log     hclog.Logger
	dir     string
	staging staging
	// address and limits are those of the first start, which later ones keep.
	address *net.TCPAddr
	limits  server.JetStreamConfig

	// failure is set from a failed write until the server has been replaced.
	failure  atomic.Pointer[error]
	stop     context.CancelFunc
	watching sync.WaitGroup

	// mu is held while the server is reloaded or replaced.
	mu      sync.Mutex
	options *server.Options
}

// Start returns once the server takes connections.
func Start(o Options) (*Server, error) {
	s := &Server{auth: &auth{token: queue.NewInstance() + queue.NewInstance()}, log: o.Log, dir: o.Dir}
	s.auth.policy.Store(o.Policy)
	s.options = &server.Options{
		ServerName: "sandfleet", NoSigs: true, DontListen: o.Listen == "",
		JetStream: true, StoreDir: o.Dir, SyncAlways: !o.Throwaway, JetStreamMaxStore: o.MaxStoreBytes,
		CustomClientAuthentication: s.auth, AuthTimeout: 30, WriteDeadline: time.Minute,
	}
	if o.MaxStoreBytes > 0 {
		s.options.JetStreamMaxMemory = 64 << 20 // The server honours either limit only with the other.
	}
	if err := s.setAddress(o.Listen); err != nil {
		return nil, err
	}
	if err := s.Allows(o.Policy); err != nil {
		return nil, err
	}
	if err := os.MkdirAll(o.Dir, 0o700); err != nil {
		return nil, err
	}
	if err := s.tryDisk(); err != nil {
		return nil, err
	}
	sweepStaging(sharedMemory)
	first, err := s.launch()
	if err != nil {
		return nil, err
	}
	s.server.Store(first)
	s.address, _ = first.Addr().(*net.TCPAddr)
	s.limits = *first.JetStreamConfig()
	ctx, stop := context.WithCancel(context.Background())
	s.stop = stop
	s.watching.Go(func() { s.watch(ctx) })
	return s, nil
}

func (s *Server) launch() (*server.Server, error) {
	next, err := server.NewServer(s.options.Clone())
	if err != nil {
		return nil, fmt.Errorf("configure NATS: %w", err)
	}
	log := &logger{log: s.log, fatal: make(chan string, 1), failedWrite: s.fail}
	next.SetLogger(log, false, false)
	next.Start()
	for {
		select {
		case problem := <-log.fatal:
			shutDown(next)
			return nil, fmt.Errorf("start NATS: %s; if its address is taken, choose another with --nats-listen", problem)
		default:
		}
		if next.ReadyForConnections(100 * time.Millisecond) {
			return next, nil
		}
	}
}

func shutDown(running *server.Server) {
	running.Shutdown()
	running.WaitForShutdown()
}

func (s *Server) setAddress(listen string) error {
	if listen == "" {
		return nil
	}
	host, port, err := net.SplitHostPort(listen)
	if err == nil {
		s.options.Port, err = strconv.Atoi(port)
	}
	if err != nil {
		return fmt.Errorf("the NATS address %q is not HOST:PORT", listen)
	}
	if s.options.Host = host; s.options.Port == 0 {
		s.options.Port = server.RANDOM_PORT
	}
	return nil
}

// Allows refuses a policy with no keys, unless the server is out of others' reach.
func (s *Server) Allows(policy *config.File) error {
	if s.options.DontListen || !policy.Keyless() {
		return nil
	}
	if address, err := net.ResolveIPAddr("ip", s.options.Host); err != nil || !address.IP.IsLoopback() {
		return fmt.Errorf("with no API keys, anyone who reaches NATS at %q could run code; listen on loopback (127.0.0.1), or give tenants keys with --config", s.options.Host)
	}
	return nil
}

// Local says how this process connects: with no socket, and with every right.
func (s *Server) Local() queue.Server {
	return queue.Server{Options: []nats.Option{
		nats.InProcessServer(s), nats.Token(s.auth.token),
		nats.PingInterval(time.Hour), nats.FlusherTimeout(0), nats.Timeout(time.Minute),
	}}
}

// InProcessConn connects to the server that runs now.
func (s *Server) InProcessConn() (net.Conn, error) { return s.server.Load().InProcessConn() }

// URL is where outside clients connect.
func (s *Server) URL() string { return "nats://" + s.address.String() }

// MaxStoreBytes is how much the server will store.
func (s *Server) MaxStoreBytes() int64 { return s.limits.MaxStore }

// Reload applies a new policy, and disconnects clients that it does not admit.
func (s *Server) Reload(policy *config.File) error {
	s.auth.policy.Store(policy)
	s.mu.Lock()
	defer s.mu.Unlock()
	if running := s.server.Load(); running.Running() {
		return running.ReloadOptions(s.options.Clone())
	}
	return nil
}

// Close stops the server.
func (s *Server) Close() {
	s.stop()
	s.watching.Wait()
	shutDown(s.server.Load())
	s.staging.remove()
}

// auth admits anyone until tenants have keys. From then on the user is a tenant
// and the password one of its keys.
type auth struct {
	token  string
	policy atomic.Pointer[config.File]
}

func (a *auth) Check(c server.ClientAuthentication) bool {
	given, policy := c.GetOpts(), a.policy.Load()
	if sha256.Sum256([]byte(given.Token)) == sha256.Sum256([]byte(a.token)) || policy.Keyless() {
		c.RegisterUser(&server.User{})
		return true
	}
	if !slices.Contains(policy.Tenants[given.Username].KeyHashes, sha256.Sum256([]byte(given.Password))) {
		return false
	}
	grant := queue.TenantGrant(given.Username)
	c.RegisterUser(&server.User{Username: grant.User, Permissions: &server.Permissions{
		Publish:   &server.SubjectPermission{Allow: grant.Publish},
		Subscribe: &server.SubjectPermission{Allow: grant.Subscribe},
	}})
	return true
}
