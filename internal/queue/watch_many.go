package queue

import (
	"strings"

	"github.com/nats-io/nats.go"
)

// WatchOn is Watch with a channel that many watches share, so that waiting for
// thousands of results takes one goroutine. A wake-up that finds it full is missed.
func (r Results) WatchOn(ref Ref, stored chan *nats.Msg) (*Watch, error) {
	sub, err := r.store.nc.ChanSubscribe(ref.subject("stored"), stored)
	return &Watch{C: stored, sub: sub}, err
}

// WatchedID returns the id of the execution that a message from a Watch is about.
func WatchedID(msg *nats.Msg) string { return msg.Subject[strings.LastIndexByte(msg.Subject, '.')+1:] }
