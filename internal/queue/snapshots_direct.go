package queue

import (
	"context"
	"regexp"
	"strings"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/sandfleet/sandfleet/schema"
)

// slicePattern is what follows the tier in the subject of a slice.
var slicePattern = regexp.MustCompile(`^[\w-]+\.[a-z]+\.[\w-]+\.[0-9a-f]+-[0-9]+$`)

func directGet(tier schema.Tier, slice string) string {
	return "$JS.API.DIRECT.GET." + snapshotsStream(tier) + "." + slice
}

// PassOnReads has this dispatcher make direct gets for workers, which may not choose where an
// answer goes. The bytes go from NATS straight to the worker, and need no base64.
func (s *Snapshots) PassOnReads() error {
	for _, tier := range schema.Tiers() {
		_, err := s.store.nc.QueueSubscribe(subject("reads", tier, "slice"), dispatcherUser, func(msg *nats.Msg) {
			slice := string(msg.Data)
			rest, ofTier := strings.CutPrefix(slice, subject("snapshots", tier))
			if ofTier && len(rest) < 512 && slicePattern.MatchString(rest) && strings.HasPrefix(msg.Reply, subject("replies", tier)) {
				_ = s.store.nc.PublishRequest(directGet(tier, slice), msg.Reply, nil) // The worker has another way.
			}
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// getDirectly returns nil if the slice must be read from the stream's leader.
func (s *Snapshots) getDirectly(ctx context.Context, tier schema.Tier, slice string) []byte {
	if time.Now().UnixNano() < s.indirectUntil.Load() {
		return nil
	}
	done, err := s.transfer(ctx)
	if err != nil {
		return nil
	}
	defer done()
	var reply *nats.Msg
	if s.direct {
		ctx, cancel := context.WithTimeout(ctx, requestTimeout)
		defer cancel()
		reply, err = s.store.nc.RequestWithContext(ctx, directGet(tier, slice), nil)
	} else if reply, err = s.peers.exchange(ctx, tier, subject("reads", tier, "slice"), []byte(slice), Heartbeat); err != nil && ctx.Err() == nil {
		s.indirectUntil.Store(time.Now().Add(Lease).UnixNano())
	}
	if err != nil || reply.Header.Get(objectHeader) == "" {
		return nil
	}
	return reply.Data
}
