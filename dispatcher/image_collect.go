package dispatcher

import (
	"context"
	"errors"
	"time"

	"github.com/sandfleet/sandfleet/internal/imagestore"
	"github.com/sandfleet/sandfleet/internal/queue"
	"github.com/sandfleet/sandfleet/schema"
)

// imageUses finds all that needs a tier's images, besides the snapshots in its store.
func (d *Dispatcher) imageUses(ctx context.Context, tier schema.Tier) (*imagestore.Uses, error) {
	uses := imagestore.NewUses()
	// Work that ends between these reads has by then left a name or a record.
	making, err := d.queue.Catalogue.InTheMaking(ctx)
	if err != nil {
		return nil, err
	}
	for _, m := range making {
		uses.Busy(m.Tenant, m.Since)
	}
	if err := d.addWaitingJobs(ctx, tier, uses); err != nil {
		return nil, err
	}
	if err := errors.Join(d.catalogue.catchUp(ctx), d.keeper.follow(ctx)); err != nil {
		return nil, err
	}
	d.ledger.find(func(r queue.SessionRecord) bool {
		if r.Pin.Set() && r.Ref.Tier == tier {
			uses.Image(r.Pin.Owner, r.Pin.Digest)
		}
		return false
	})
	if !d.catalogue.each(func(e queue.Entry) {
		uses.Image(e.Owner, e.Digest)
		uses.Steps(e.Builder, e.Holds)
	}) || d.keeper.metNewer.Load() {
		return nil, errors.New("this dispatcher collects no image, since a later release has written names or sessions; upgrade it")
	}
	return uses, nil
}

func (d *Dispatcher) addWaitingJobs(ctx context.Context, tier schema.Tier, uses *imagestore.Uses) error {
	lanes, err := d.queue.Lanes.List(ctx, tier)
	if err != nil {
		return err
	}
	states := d.backlog.surveyed() // The list leaves out a lane that is electing a leader.
	for _, lane := range lanes {
		states[lane.Lane] = lane
	}
	for _, lane := range states {
		if lane.Tier != tier || lane.Image != queue.AnyImage || lane.Waiting+lane.Held == 0 {
			continue
		}
		job, err := d.queue.Jobs.Next(ctx, lane.Lane, lane.Acked)
		switch {
		case errors.Is(err, queue.ErrFormat):
			uses.Busy(lane.Tenant, time.Unix(0, 0))
		case err != nil:
			return err
		case job != nil:
			uses.Busy(lane.Tenant, job.Accepted)
		}
	}
	return nil
}
