package queue

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/nats-io/nats.go"

	"github.com/sandfleet/sandfleet/schema"
)

// refusedLogin matches NATS's own refusals, and TLS's of a client's certificate. The client gives neither a type.
var refusedLogin = regexp.MustCompile(`(?i)authorization violation|authentication (expired|revoked)|remote error: tls: .*certificate`)

// AdmitWorker waits until NATS answers, and returns nil if it lets in a worker of those tiers. It needs no
// dispatcher and no stream. It fails only if NATS refuses the credentials or a subject, or when ctx ends.
func (s Server) AdmitWorker(ctx context.Context, tiers []schema.Tier, log hclog.Logger) error {
	complain := throttled(log)
	for pause := 50 * time.Millisecond; ; pause = min(2*pause, Heartbeat) {
		switch err := s.tryAsWorker(tiers); {
		case err == nil:
			return nil
		case errors.Is(err, nats.ErrPermissionViolation):
			return err
		case refusedLogin.MatchString(err.Error()):
			return fmt.Errorf("NATS refuses the worker's credentials (%w); check the user and password in its URL, --nats-creds or --nats-cert", err)
		default:
			complain("cannot join the fleet yet, so taking no jobs", err)
		}
		if !Sleep(ctx, pause) {
			return ctx.Err()
		}
	}
}

// tryAsWorker has a connection of its own, on which an error can only be about what it sent.
func (s Server) tryAsWorker(tiers []schema.Tier) error {
	nc, err := nats.Connect(s.URL, slices.Concat(s.Options, []nats.Option{
		nats.Name("sandfleet joining"), nats.NoReconnect(), nats.ErrorHandler(func(*nats.Conn, *nats.Subscription, error) {}),
	})...)
	if err != nil {
		return err
	}
	defer nc.Close()
	nobody := NewInstance()
	for _, tier := range tiers {
		for _, name := range []string{subject("calls", tier, nobody), inbox(workerUser(tiers[0])) + "." + nobody} {
			if _, err := nc.SubscribeSync(name); err != nil {
				return err
			}
		}
		pull := "$JS.API.CONSUMER.MSG.NEXT." + firstPartition(tier).jobs() + "." + nobody
		err := errors.Join(nc.Publish(pull, nil), nc.Publish(subject("replies", tier, nobody, "0"), nil), nc.FlushTimeout(requestTimeout))
		if refusal := nc.LastError(); errors.Is(refusal, nats.ErrPermissionViolation) {
			return fmt.Errorf("the worker's NATS user may not serve the %s tier (%w); log in as %s, with the rights that `sandfleet nats-permissions` prints", tier, refusal, workerUser(tier))
		}
		if err != nil {
			return err
		}
	}
	return nil
}
