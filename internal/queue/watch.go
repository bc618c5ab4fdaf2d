package queue

import (
	"strconv"
	"strings"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

// Watch is a wake-up for those who wait for a result. It can miss one, as when
// the connection breaks, so a waiter also reads the record now and then.
type Watch struct {
	C   <-chan *nats.Msg
	sub *nats.Subscription
}

// Watch sees the execution's records from now on.
func (r Results) Watch(ref Ref) (*Watch, error) { return r.WatchOn(ref, make(chan *nats.Msg, 4)) }

// WatchOn is Watch with a channel that many watches share, so that waiting for
// thousands of results takes one goroutine. A wake-up that finds it full is missed.
func (r Results) WatchOn(ref Ref, stored chan *nats.Msg) (*Watch, error) {
	sub, err := r.store.nc.ChanSubscribe(ref.subject("stored"), stored)
	return &Watch{C: stored, sub: sub}, err
}

// WatchedID returns the id of the execution that a message from a Watch is about.
func WatchedID(msg *nats.Msg) string { return msg.Subject[strings.LastIndexByte(msg.Subject, '.')+1:] }

// Record decodes a message from C.
func (w *Watch) Record(msg *nats.Msg) (Record, error) {
	seq, _ := strconv.ParseUint(msg.Header.Get(jetstream.SequenceHeader), 10, 64)
	return decodeRecord(seq, msg.Data)
}

// Close ends the watch.
func (w *Watch) Close() { _ = w.sub.Unsubscribe() }
