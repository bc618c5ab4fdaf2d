package dispatcher

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/sandfleet/sandfleet/internal/queue"
	"github.com/sandfleet/sandfleet/internal/relay"
	"github.com/sandfleet/sandfleet/internal/saved"
	"github.com/sandfleet/sandfleet/internal/wire"
	"github.com/sandfleet/sandfleet/schema"
)

// hostWait is how long a call to a paused session waits for a worker to start, and
// one to a moving session for room.
const hostWait = 15 * time.Second

func (t tenant) PauseSession(ctx context.Context, id string, req schema.PauseRequest) (schema.Session, error) {
	return serve(ctx, t, "pause", func(ctx context.Context) (info schema.Session, err error) {
		if err := t.checkRecorded(ctx, id); err != nil {
			return info, err
		}
		_, saving, err := t.admitSaving(ctx, id, schema.SnapshotRequest{Memory: req.Memory})
		if err != nil {
			return info, err
		}
		return visit(ctx, t, id,
			func(c relay.Client, ctx context.Context) (schema.Session, error) { return c.Pause(ctx, saving) },
			func(record queue.SessionRecord) (schema.Session, error) {
				if err := checkMemory(req.Memory, record.Saved); err != nil || record.State == queue.SessionPaused {
					return record.Session(), err
				}
				return record.Session(), t.d.rewrite(ctx, record, record.Park())
			})
	})
}

// checkRecorded refuses a session that can never leave its sandbox.
func (t tenant) checkRecorded(ctx context.Context, id string) error {
	if ref, ok := queue.ParseSession(t.Name(), id); ok && ref.Recorded() {
		return nil
	}
	_, err := t.GetSession(ctx, id)
	return cmp.Or[error](err, relay.Unrecorded(id))
}

func checkMemory(asked *bool, have queue.Saved) error {
	if asked != nil && *asked && have.Memory == "" {
		return saved.NoMemory("the session was paused without it: " + have.WhyNoMemory)
	}
	return nil
}

func (t tenant) ResumeSession(ctx context.Context, id string) (schema.Session, error) {
	return serve(ctx, t, "resume", func(ctx context.Context) (schema.Session, error) {
		info, err := visit(ctx, t, id, relay.Client.Get,
			func(record queue.SessionRecord) (schema.Session, error) { return t.wake(ctx, record, queue.Saved{}) })
		info.MemoryKept = cmp.Or(info.MemoryKept, new(true)) // It was never paused.
		return t.withState(info), err
	})
}

// wakeForCall is the whenAsleep of calls that need the sandbox.
func (t tenant) wakeForCall(ctx context.Context, record queue.SessionRecord) error {
	if _, err := t.wake(ctx, record, queue.Saved{}); err != nil {
		return err
	}
	return errChanged
}

// readmit holds a session that needs another sandbox to the policy as it is now.
func (t tenant) readmit(ctx context.Context, record queue.SessionRecord) (placement, error) {
	if err := t.rules.CheckAge(time.Since(record.Info.CreatedAt)); err != nil {
		return placement{}, err
	}
	p, err := t.admitSession(ctx, requestLike(record.Info), basis{record.Ref.Tier, record.Saved.ImageDigest, record.Pin})
	p.from = record.Saved
	return p, err
}

// wake resumes a session from its own snapshot, or from another if that has an id.
func (t tenant) wake(ctx context.Context, record queue.SessionRecord, instead queue.Saved) (schema.Session, error) {
	p, err := t.readmit(ctx, record)
	if err != nil {
		return schema.Session{}, err
	}
	if instead.ID != "" {
		p.from, p.Request.Snapshot = instead, instead.ID
	}
	for limit := time.Now().Add(hostWait); ; {
		heard := t.d.roster.heard.next()
		refusal := t.noHost(p)
		if hosts := t.d.hosts(p); len(hosts) > 0 {
			info, err := t.resume(ctx, record, p, hosts)
			if record.State != queue.SessionMoving || !wire.HasCode(err, schema.CodeQueueFull) {
				return info, err
			}
			refusal, heard = err, t.d.roster.heard.next()
		}
		if time.Now().After(limit) {
			return schema.Session{}, refusal
		}
		select {
		case <-heard:
		case <-time.After(queue.Heartbeat):
		case <-ctx.Done():
			return schema.Session{}, ctx.Err()
		}
	}
}

// resume offers a sleeping session to one worker after another. It returns
// errChanged if something else has become of the session, or a worker has gone.
func (t tenant) resume(ctx context.Context, record queue.SessionRecord, p placement, hosts []entry) (schema.Session, error) {
	refusal := t.noHost(p)
	for _, host := range hosts {
		c := t.d.clientOf(record.Ref)
		c.Ref.Instance, p.Epoch = host.Instance, record.Epoch
		info, err := c.Resume(ctx, p.Opening)
		if _, absent := errors.AsType[*relay.Absent](err); absent {
			return info, errChanged
		}
		if !tryElsewhere(err) {
			return info, err
		}
		if !wire.HasCode(refusal, schema.CodeQueueFull) {
			refusal = err
		}
		if record, err = t.d.session(ctx, record.Ref); err != nil || !record.Asleep() {
			return info, cmp.Or(err, errChanged)
		}
	}
	return schema.Session{}, refusal
}
