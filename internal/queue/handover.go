package queue

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/sandfleet/sandfleet/schema"
)

// NoAnswerWithin is how long a worker that has an image, but no room, waits before
// it says so. That lets any with room answer first.
const NoAnswerWithin = 10 * time.Millisecond

// handover passes a lease on. The job itself is read from its stream, so that no
// worker can make one up.
type handover struct {
	Seq       uint64 `json:"seq"`
	Ack       string `json:"ack"`
	Partition int    `json:"partition,omitempty"`
}

// Taker is a worker's side of handovers on one tier.
type Taker interface {
	// Offer says whether it has an image, and room for a job on it.
	Offer(pin Pin) (has, room bool)
	// Take reports whether it has taken charge of a delivery.
	Take(d *Delivery) bool
}

// HandOver offers an instance's delivery to another that has its image, if one says so in time.
// It reports whether one may have taken it. If none has after all, its lease lapses.
func (w Workers) HandOver(ctx context.Context, d *Delivery, from string, wait time.Duration) bool {
	tier := d.Lane.Tier
	taker, err := w.peers.request(ctx, tier, subject("questions", tier, "image"), pack(d.Pin, nil), wait)
	if err != nil || !instanceName.Match(taker) || string(taker) == from {
		return false
	}
	answer, err := w.peers.request(context.WithoutCancel(ctx), tier, subject("questions", tier, string(taker)), pack(handover{d.Seq, d.ack, d.Lane.Partition}, nil), Lease/2)
	return string(answer) != refused && !errors.Is(err, nats.ErrNoResponders)
}

const taken, refused = "taken", "refused"

// OnHandOver has an instance answer the others' calls of HandOver.
func (w Workers) OnHandOver(tier schema.Tier, instance string, taker Taker) error {
	err := listen(w.peers.Conn, subject("questions", tier, "image"), func(msg *nats.Msg, pin Pin) {
		if has, room := taker.Offer(pin); room {
			w.peers.answer(tier, msg, []byte(instance))
		} else if has {
			time.AfterFunc(NoAnswerWithin, func() { w.peers.answer(tier, msg, []byte(refused)) })
		}
	})
	if err != nil {
		return err
	}
	return listen(w.peers.Conn, subject("questions", tier, instance), func(msg *nats.Msg, h handover) {
		answer := refused
		if d := w.fetchHanded(tier, h); d != nil && taker.Take(d) {
			answer = taken
		}
		w.peers.answer(tier, msg, []byte(answer))
	})
}

// fetchHanded takes only a subject of acks, since this worker may have the rights of other tiers too.
func (w Workers) fetchHanded(tier schema.Tier, h handover) *Delivery {
	ctx, cancel := context.WithTimeout(context.Background(), Heartbeat)
	defer cancel()
	in := partition{tier, h.Partition}
	job, err := storedJob(w.store.next(ctx, in.jobs(), in.subject("jobs", anyToken, ">"), h.Seq))
	if err != nil || job == nil || job.Seq != h.Seq || !strings.HasPrefix(h.Ack, "$JS.ACK.") {
		return nil
	}
	meta, err := (&nats.Msg{Reply: h.Ack, Sub: &nats.Subscription{}}).Metadata()
	if err != nil || meta.Stream != in.jobs() || meta.Consumer != job.Lane.consumer() || meta.Sequence.Stream != job.Seq {
		return nil
	}
	return &Delivery{Job: job, First: true, Handed: true, store: w.store, ack: h.Ack}
}

// KeepWarm asks a tier's workers to have sandboxes of an image ready, for the next Lease.
func (w Workers) KeepWarm(tier schema.Tier, pin Pin) {
	_ = w.peers.nc.Publish(subject("notices", tier, "warm"), pack(pin, nil))
}

// OnKeepWarm passes on what dispatchers ask with KeepWarm.
func (w Workers) OnKeepWarm(tier schema.Tier, keep func(Pin)) error {
	return listen(w.peers.Conn, subject("notices", tier, "warm"), func(_ *nats.Msg, pin Pin) { keep(pin) })
}
