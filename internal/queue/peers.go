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

// peers exchanges requests and answers with other Sandfleet processes. Unlike
// the connection's own inbox, its reply subjects name the tier, so a worker needs
// no right to answer anywhere else.
type peers struct {
	*Conn
	name string

	mu      sync.Mutex
	tiers   map[schema.Tier]bool
	waiting map[string]chan *nats.Msg
	count   uint64
}

func newPeers(conn *Conn) *peers {
	return &peers{Conn: conn, name: NewInstance(), tiers: map[schema.Tier]bool{}, waiting: map[string]chan *nats.Msg{}}
}

// request sends a message to a peer and returns the first answer.
func (p *peers) request(ctx context.Context, tier schema.Tier, to string, data []byte, wait time.Duration) ([]byte, error) {
	msg, err := p.exchange(ctx, tier, to, data, wait)
	if err != nil {
		return nil, err
	}
	return msg.Data, nil
}

func (p *peers) exchange(ctx context.Context, tier schema.Tier, to string, data []byte, wait time.Duration) (*nats.Msg, error) {
	inbox, answer, err := p.expect(tier)
	if err != nil {
		return nil, err
	}
	defer func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		delete(p.waiting, inbox)
	}()
	if err := p.nc.PublishRequest(to, inbox, data); err != nil {
		return nil, err
	}
	select {
	case msg := <-answer:
		if len(msg.Data) == 0 && msg.Header.Get("Status") == "503" {
			return nil, nats.ErrNoResponders
		}
		return msg, nil
	case <-time.After(wait):
		return nil, nats.ErrTimeout
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func (p *peers) expect(tier schema.Tier) (string, chan *nats.Msg, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !p.tiers[tier] {
		if _, err := p.nc.Subscribe(subject("replies", tier, p.name, "*"), p.route); err != nil {
			return "", nil, err
		}
		p.tiers[tier] = true
	}
	p.count++
	inbox := subject("replies", tier, p.name, strconv.FormatUint(p.count, 10))
	p.waiting[inbox] = make(chan *nats.Msg, 1)
	return inbox, p.waiting[inbox], nil
}

func (p *peers) route(msg *nats.Msg) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if answer, ok := p.waiting[msg.Subject]; ok {
		delete(p.waiting, msg.Subject)
		answer <- msg
	}
}

// answer replies to a peer's request. NATS does not check a reply subject
// against the sender's rights, so one outside the tier is ignored.
func (p *peers) answer(tier schema.Tier, to *nats.Msg, data []byte) {
	if strings.HasPrefix(to.Reply, subject("replies", tier)) {
		_ = p.nc.Publish(to.Reply, data)
	}
}

// listen handles a subject's messages, one at a time, until the connection closes.
func listen[Head any](c *Conn, subject string, handle func(*nats.Msg, Head)) error {
	_, err := subscribe(c, subject, handle)
	return err
}

func subscribe[Head any](c *Conn, subject string, handle func(*nats.Msg, Head)) (*nats.Subscription, error) {
	return c.nc.Subscribe(subject, func(msg *nats.Msg) {
		var head Head
		var err error
		if msg.Data, err = unpack(msg.Data, &head); err == nil {
			handle(msg, head)
		}
	})
}
