package queue

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"
)

// PullWait is how long a pull waits for a job. It is well under Lease, so that
// a frozen worker has no pull left when its jobs are delivered again.
const PullWait = 2 * time.Second

var pullOne = pullRequest(1, PullWait)

// pollOne expires, rather than not waiting at all, so that an empty lane answers as it does to a Pull.
var pollOne = pullRequest(1, 2*time.Millisecond)

func pullRequest(jobs int, wait time.Duration) []byte {
	return fmt.Appendf(nil, `{"batch":%d,"expires":%d}`, jobs, wait)
}

// Puller takes jobs from one lane, as many as it is asked for.
type Puller struct {
	nc          *nats.Conn
	next, inbox string
	sub         *nats.Subscription
	latest      atomic.Uint64
}

// Puller calls got with each job, and with nil if a pull has waited in vain for any that it asked for.
// A pull that fails, as during an election, is never answered.
func (l Lanes) Puller(lane Lane, got func(*Delivery)) (p *Puller, err error) {
	p = &Puller{nc: l.store.nc.Conn, next: "$JS.API.CONSUMER.MSG.NEXT." + lane.in().jobs() + "." + lane.consumer(), inbox: l.store.nc.NewInbox() + "."}
	p.sub, err = p.nc.Subscribe(p.inbox+"*", func(msg *nats.Msg) {
		if number, isStatus := strings.CutPrefix(msg.Subject, p.inbox); isStatus {
			if msg.Header.Get("Status") == "408" && number == strconv.FormatUint(p.latest.Load(), 10) {
				got(nil)
			}
			return
		}
		meta, err := msg.Metadata()
		if err != nil {
			return
		}
		if job, err := decodeJob(msg.Subject, meta.Sequence.Stream, msg.Data); job != nil {
			job.Lane = lane
			got(&Delivery{Job: job, Err: err, First: meta.NumDelivered == 1, Behind: int(meta.NumPending), store: l.store, ack: msg.Reply})
		}
	})
	return p, err
}

// Pull asks for one job and returns at once.
func (p *Puller) Pull() { p.ask(pullOne) }

// PullSeveral is Pull for jobs that were seen to wait. It gives up on those that do not come in time.
func (p *Puller) PullSeveral(jobs int, within time.Duration) { p.ask(pullRequest(jobs, within)) }

// Poll is Pull for a job that is there now.
func (p *Puller) Poll() { p.ask(pollOne) }

func (p *Puller) ask(request []byte) {
	_ = p.nc.PublishRequest(p.next, p.inbox+strconv.FormatUint(p.latest.Add(1), 10), request)
}

// Close withdraws a waiting pull. A job that is on its way still arrives.
func (p *Puller) Close() { _ = p.sub.Drain() }

// Delivery is a job that this worker holds for a Lease at a time.
type Delivery struct {
	*Job
	// Err is an ErrFormat if only the job's Lane and ID are known.
	Err error
	// First is set if no worker had the job before.
	First bool
	// Behind counts the jobs that wait in its lane.
	Behind int
	// Handed is set if the worker that pulled it has passed it on.
	Handed bool

	store *store
	ack   string
}

// Renew starts a new lease, and returns nil once NATS has confirmed it.
func (d *Delivery) Renew(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	_, err := d.store.nc.RequestWithContext(ctx, d.ack, []byte("+WPI"))
	return err
}

// Ack ends a job that has a result. Should the ack be lost, the next worker
// finds the result and acks again.
func (d *Delivery) Ack() {
	_ = d.store.nc.Publish(d.ack, nil)
	Jobs{d.store}.discardRequest(d.Job)
}

// Return offers the job to every worker again, ahead of the rest of its lane.
func (d *Delivery) Return() { _ = d.store.nc.Publish(d.ack, []byte("-NAK")) }
