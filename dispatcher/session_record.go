package dispatcher

import (
	"context"
	"errors"
	"time"

	"github.com/sandfleet/sandfleet/internal/queue"
	"github.com/sandfleet/sandfleet/internal/saved"
	"github.com/sandfleet/sandfleet/internal/telemetry"
)

const reasonWorkerGone = "its worker is gone"

// session reads a record. It first ends a session whose time is up, and takes one
// from an owner that is gone.
func (d *Dispatcher) session(ctx context.Context, ref queue.SessionRef) (queue.SessionRecord, error) {
	for {
		record, err := d.queue.Sessions.Record(ctx, ref)
		if err != nil {
			return record, err
		}
		if d.ledger.note(record); !d.unsettled(record) {
			return record, nil
		}
		switch {
		case overstayed(record):
			err = d.rewrite(ctx, record, record.End())
		case d.mayHoldLease(ctx, record):
			return record, nil
		default:
			err = d.orphan(ctx, record)
		}
		if err != nil && !errors.Is(err, errChanged) {
			return record, err
		}
	}
}

func (d *Dispatcher) mayHoldLease(ctx context.Context, record queue.SessionRecord) bool {
	leased, err := d.queue.Sessions.Leased(ctx, record.Ref.Tier, record.Owner)
	return leased || err != nil
}

// unsettled reports whether a record may no longer be true.
func (d *Dispatcher) unsettled(record queue.SessionRecord) bool {
	return overstayed(record) || record.Owner != "" && d.roster.gone(record.Owner, record.Ref.Tier)
}

// overstayed leaves an owner a moment to end its session itself.
func overstayed(record queue.SessionRecord) bool {
	if record.Owner != "" {
		return time.Since(record.Info.ExpiresAt) > queue.Lease
	}
	return (record.Asleep() || record.State == queue.SessionLost) && record.Expired()
}

func (d *Dispatcher) orphan(ctx context.Context, record queue.SessionRecord) error {
	next, ref := record.Orphan(reasonWorkerGone), record.Ref
	if err := d.rewrite(ctx, record, next); err != nil {
		return err
	}
	fields := []any{"session", ref.ID, "worker", record.Info.Worker, "reason", reasonWorkerGone}
	switch next.State {
	case queue.SessionLost:
		d.act(telemetry.ActLose, ref.Tenant, ref.Tier, fields...)
	case queue.SessionMoving:
		d.act(telemetry.ActRecover, ref.Tenant, ref.Tier, append(fields, "snapshot", next.Saved.ID)...)
	}
	return nil
}

// rewrite stores a transition, and deletes the snapshot that the record no longer
// names. It returns errChanged if another write came first.
func (d *Dispatcher) rewrite(ctx context.Context, old, next queue.SessionRecord) error {
	ctx = context.WithoutCancel(ctx)
	now, won, err := d.queue.Sessions.Write(ctx, next)
	if err != nil {
		return err
	}
	if d.ledger.note(now); !won {
		return errChanged
	}
	if old.Saved.ID != now.Saved.ID {
		d.discard(ctx, old.Ref, old.Saved.ID)
	}
	return nil
}

// discard deletes a session's own snapshot. Should that fail, the collector does.
func (d *Dispatcher) discard(ctx context.Context, ref queue.SessionRef, id string) {
	if err := d.snapshots.Delete(context.WithoutCancel(ctx), saved.Scope(ref), id); err != nil {
		d.log.Debug("left a snapshot to be collected", "snapshot", id, "error", err)
	}
}
