package queue

import (
	"github.com/hashicorp/go-hclog"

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
	History   *History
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
	store, err := dialStore(s, role, log)
	if err != nil {
		return nil, err
	}
	if role == dispatcherUser {
		if err = store.joinTiers(s, log); err == nil {
			err = store.hearOfSilence()
		}
		if err != nil {
			store.nc.Close()
			return nil, err
		}
	}
	conn, peers := store.Conn, newPeers(store.Conn)
	store.snapshots = newSnapshots(store, peers, role)
	return &Queue{
		Conn:    conn,
		Streams: Streams{store}, Pools: Pools{store}, Lanes: Lanes{store}, Jobs: Jobs{store}, Results: Results{store}, Seats: Seats{store},
		Sessions: Sessions{store}, Catalogue: Catalogue{store}, Notes: Notes{store}, History: &History{store: store},
		Events: Events{peers}, Workers: Workers{peers, store}, Calls: Calls{peers},
	}, nil
}
