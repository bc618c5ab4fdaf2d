package queue

import (
	"bytes"
	"fmt"
	"io"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"

	"github.com/sandfleet/sandfleet/internal/snapshot"
	"github.com/sandfleet/sandfleet/internal/snapshot/snapshottest"
	"github.com/sandfleet/sandfleet/schema"
)

// snapshotRig is real NATS servers on loopback, whose users have the generated permissions.
type snapshotRig struct {
	t          testing.TB
	options    []*server.Options
	servers    []*server.Server
	storage    Storage
	dispatcher *Queue
	// urgency is that of each save.
	urgency snapshot.Urgency
}

func newSnapshotRig(t testing.TB, servers int, maxBytes int64) *snapshotRig {
	r := &snapshotRig{t: t, storage: Storage{ResultTTL: time.Hour, MaxBytes: maxBytes}, servers: make([]*server.Server, servers)}
	var users []*server.User
	for _, g := range []Grant{DispatcherGrant(nil, 3), WorkerGrant(schema.TierProcess, 3), WorkerGrant(schema.TierMicroVM, 3)} {
		users = append(users, &server.User{Username: g.User, Password: "secret", Permissions: &server.Permissions{
			Publish: &server.SubjectPermission{Allow: g.Publish}, Subscribe: &server.SubjectPermission{Allow: g.Subscribe},
		}})
	}
	ports := r.freePorts(2 * servers)
	var routes []string
	for _, port := range ports[servers:] {
		routes = append(routes, fmt.Sprintf("nats://127.0.0.1:%d", port))
	}
	for i := range servers {
		o := &server.Options{
			ServerName: fmt.Sprint("nats-", i), Host: "127.0.0.1", Port: ports[i], NoSigs: true, NoLog: true, Users: users,
			JetStream: true, StoreDir: t.TempDir(), JetStreamMaxStore: maxBytes, JetStreamMaxMemory: 64 << 20,
		}
		if servers > 1 {
			o.Cluster = server.ClusterOpts{Name: "test", Host: "127.0.0.1", Port: ports[servers+i]}
			o.Routes = server.RoutesFromStr(strings.Join(routes, ","))
		}
		r.options = append(r.options, o)
		r.start(i)
	}
	r.dispatcher = r.connect(dispatcherUser)
	for _, tier := range []schema.Tier{schema.TierProcess, schema.TierMicroVM} {
		// A new cluster may take longer than one call waits.
		for deadline := time.Now().Add(time.Minute); ; {
			err := r.dispatcher.Streams.PrepareTier(t.Context(), tier, r.storage)
			if err == nil || time.Now().After(deadline) {
				r.check(err)
				break
			}
		}
	}
	return r
}

func (r *snapshotRig) check(err error) {
	r.t.Helper()
	if err != nil {
		r.t.Fatal(err)
	}
}

func (r *snapshotRig) freePorts(n int) (ports []int) {
	for range n {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		r.check(err)
		defer listener.Close()
		ports = append(ports, listener.Addr().(*net.TCPAddr).Port)
	}
	return ports
}

func (r *snapshotRig) start(i int) {
	s, err := server.NewServer(r.options[i].Clone())
	r.check(err)
	r.servers[i] = s
	s.Start()
	r.t.Cleanup(func() { r.stop(i) })
	if !s.ReadyForConnections(time.Minute) {
		r.t.Fatal("NATS did not start")
	}
}

func (r *snapshotRig) stop(i int) {
	r.servers[i].Shutdown()
	r.servers[i].WaitForShutdown()
}

func (r *snapshotRig) connect(user string) *Queue {
	var urls []string
	for _, o := range r.options {
		urls = append(urls, fmt.Sprintf("nats://127.0.0.1:%d", o.Port))
	}
	q, err := open(Server{URL: strings.Join(urls, ","), Options: []nats.Option{nats.UserInfo(user, "secret")}}, user, hclog.NewNullLogger())
	r.check(err)
	r.t.Cleanup(q.Close)
	return q
}

// worker returns the store of a new worker, whose cache is empty.
func (r *snapshotRig) worker(tier schema.Tier) *snapshot.Store {
	return snapshottest.On(r.t, r.connect(workerUser(tier)).Snapshots())
}

func (r *snapshotRig) save(store *snapshot.Store, scope snapshot.Scope, id string, data []byte) error {
	w := store.Begin(scope)
	w.SetUrgency(r.urgency)
	_ = w.Put(r.t.Context(), "data", bytes.NewReader(data)) // Commit fails if this did.
	_, _, err := w.Commit(r.t.Context(), snapshot.Manifest{ID: id})
	return err
}

// expect has a new worker read a snapshot.
func (r *snapshotRig) expect(scope snapshot.Scope, id string, want []byte) {
	r.t.Helper()
	snap, err := r.worker(scope.Tier).Get(r.t.Context(), scope, id)
	r.check(err)
	part, err := snap.Open(r.t.Context(), "data")
	r.check(err)
	defer part.Close()
	if got, err := io.ReadAll(part); err != nil || !bytes.Equal(got, want) {
		r.t.Fatalf("snapshot %s came back as %d bytes that differ: %v", id, len(got), err)
	}
}
