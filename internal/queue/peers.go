package queue

import (
	"context"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/sandfleet/sandfleet/schema"
)

// replies routes answers from other Sandfleet processes. Unlike the
// connection's own inbox, its subjects name the tier, so a worker needs no
// right to answer anywhere else.
type replies struct {
	name    string
	mu      sync.Mutex
	tiers   map[schema.Tier]bool
	waiting map[string]chan *nats.Msg
	count   uint64
}

// request sends a message to a peer and returns the first answer.
func (q *Queue) request(ctx context.Context, tier schema.Tier, to string, data []byte, wait time.Duration) ([]byte, error) {
	inbox, answer, err := q.expect(tier)
	if err != nil {
		return nil, err
	}
	defer func() {
		q.replies.mu.Lock()
		defer q.replies.mu.Unlock()
		delete(q.replies.waiting, inbox)
	}()
	if err := q.nc.PublishRequest(to, inbox, data); err != nil {
		return nil, err
	}
	select {
	case msg := <-answer:
		if len(msg.Data) == 0 && msg.Header.Get("Status") == "503" {
			return nil, nats.ErrNoResponders
		}
		return msg.Data, nil
	case <-time.After(wait):
		return nil, nats.ErrTimeout
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func (q *Queue) expect(tier schema.Tier) (string, chan *nats.Msg, error) {
	r := &q.replies
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.tiers == nil {
		r.tiers, r.waiting = map[schema.Tier]bool{}, map[string]chan *nats.Msg{}
	}
	if !r.tiers[tier] {
		if _, err := q.nc.Subscribe(subject("replies", tier, r.name, "*"), r.route); err != nil {
			return "", nil, err
		}
		r.tiers[tier] = true
	}
	r.count++
	inbox := subject("replies", tier, r.name, strconv.FormatUint(r.count, 10))
	r.waiting[inbox] = make(chan *nats.Msg, 1)
	return inbox, r.waiting[inbox], nil
}

func (r *replies) route(msg *nats.Msg) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if answer, ok := r.waiting[msg.Subject]; ok {
		delete(r.waiting, msg.Subject)
		answer <- msg
	}
}

// answer replies to a peer's request. NATS does not check a reply subject
// against the sender's rights, so one outside the tier is ignored.
func (q *Queue) answer(tier schema.Tier, to *nats.Msg, data []byte) {
	if strings.HasPrefix(to.Reply, subject("replies", tier)) {
		_ = q.nc.Publish(to.Reply, data)
	}
}

// listen handles a subject's messages, one at a time, until the connection closes.
func listen[Head any](q *Queue, subject string, handle func(*nats.Msg, Head)) error {
	_, err := q.nc.Subscribe(subject, func(msg *nats.Msg) {
		var head Head
		var err error
		if msg.Data, err = unpack(msg.Data, &head); err == nil {
			handle(msg, head)
		}
	})
	return err
}
