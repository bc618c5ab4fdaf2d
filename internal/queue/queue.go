package queue

import (
	"github.com/hashicorp/go-hclog"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/sandfleet/sandfleet/schema"
)

// Queue is one process's view of the fleet. Each part is safe for concurrent use.
type Queue struct {
	*Conn
	Streams   Streams
	Pools     Pools
	Lanes     Lanes
	Jobs      Jobs
	Results   Results
	Seats     Seats
	Sessions  Sessions
	Events    Events
	Workers   Workers
	Calls     Calls
	Catalogue Catalogue
	Notes     Notes
}

// Snapshots returns the back end that keeps snapshots in JetStream.
func (q *Queue) Snapshots() *Snapshots { return q.Streams.store.snapshots }

// ForDispatcher connects with a dispatcher's inbox.
func ForDispatcher(s Server, log hclog.Logger) (*Queue, error) { return open(s, dispatcherUser, log) }

// ForWorker connects with the inbox of a tier's workers.
func ForWorker(s Server, tier schema.Tier, log hclog.Logger) (*Queue, error) {
	return open(s, workerUser(tier), log)
}

func open(s Server, role string, log hclog.Logger) (*Queue, error) {
	nc, err := s.Dial(role, log, nats.CustomInboxPrefix(inbox(role)))
	if err != nil {
		return nil, err
	}
	js, err := jetstream.New(nc, jetstream.WithDefaultTimeout(requestTimeout))
	if err != nil {
		nc.Close()
		return nil, err
	}
	conn := &Conn{nc}
	store, peers := &store{Conn: conn, js: js}, newPeers(conn)
	store.snapshots = newSnapshots(store, peers, role)
	return &Queue{
		Conn:    conn,
		Streams: Streams{store}, Pools: Pools{store}, Lanes: Lanes{store}, Jobs: Jobs{store}, Results: Results{store}, Seats: Seats{store},
		Sessions: Sessions{store}, Catalogue: Catalogue{store}, Notes: Notes{store},
		Events: Events{peers}, Workers: Workers{peers, store}, Calls: Calls{peers},
	}, nil
}
