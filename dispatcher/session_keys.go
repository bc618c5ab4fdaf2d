package dispatcher

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"github.com/sandfleet/sandfleet/internal/queue"
	"github.com/sandfleet/sandfleet/internal/wire"
	"github.com/sandfleet/sandfleet/schema"
)

const (
	// claimLapse is how long a claim on a key may go unrenewed before another call takes it.
	claimLapse = 10 * queue.Heartbeat
	claimPoll  = 50 * time.Millisecond
)

// keyClaim is the note of a session's idempotency key. With neither Maker nor Session, the key is free.
type keyClaim struct {
	// Maker names the call that is making the session.
	Maker   string `json:"maker,omitempty"`
	Session string `json:"session,omitempty"`
	Digest  string `json:"digest,omitempty"`
}

// sessionKey is one call's view of a key.
type sessionKey struct {
	t    tenant
	name string
	note queue.Note
}

// write reports whether the note was still the one last seen.
func (k *sessionKey) write(ctx context.Context, claim keyClaim) (bool, error) {
	value, _ := json.Marshal(claim)
	now, err := k.t.d.queue.Notes.Replace(ctx, k.t.Name(), k.name, k.note, value)
	if err == nil {
		k.note = now
	}
	return err == nil && slices.Equal(now.Value, value), err
}

// createOnce makes one session for a key, however many calls come at once and to whichever dispatchers.
func (t tenant) createOnce(ctx context.Context, req schema.SessionRequest) (schema.Session, error) {
	k := &sessionKey{t: t, name: "session key " + req.IdempotencyKey}
	identity, _ := json.Marshal([]any{req.Tier, req.Image, req.Snapshot, req.Network, req.Env, req.Egress, req.Ports})
	mine := keyClaim{Maker: rand.Text(), Digest: fmt.Sprintf("%x", sha256.Sum256(identity))}
	for seenAt := time.Now(); ; {
		now, err := t.d.queue.Notes.Read(ctx, t.Name(), k.name)
		if err != nil {
			return schema.Session{}, err
		}
		if !now.Same(k.note) {
			k.note, seenAt = now, time.Now()
		}
		var claim keyClaim
		_ = json.Unmarshal(now.Value, &claim) // There may be none.
		if claim.Session != "" {
			info, err := t.GetSession(ctx, claim.Session)
			if err == nil && claim.Digest != mine.Digest {
				return schema.Session{}, queue.KeyConflict()
			}
			if !wire.HasCode(err, schema.CodeNotFound) && !wire.HasCode(err, schema.CodeSessionLost) {
				return info, err
			}
		}
		if claim.Maker == "" || time.Since(seenAt) > claimLapse {
			if info, made, err := k.create(ctx, req, mine); made || err != nil {
				return info, err
			}
		}
		if !queue.Sleep(ctx, claimPoll) {
			return schema.Session{}, ctx.Err()
		}
	}
}

// create leaves no session behind unless the key names it.
func (k *sessionKey) create(ctx context.Context, req schema.SessionRequest, mine keyClaim) (info schema.Session, made bool, err error) {
	err = k.t.d.space.admit(ctx, len(k.name), func() (err error) {
		made, err = k.write(ctx, mine)
		return err
	})
	if !made {
		return info, false, err
	}
	created := make(chan struct{})
	go func() {
		defer close(created)
		info, err = k.t.create(ctx, req)
	}()
	lasting, held := context.WithoutCancel(ctx), true
	for waiting := true; waiting; {
		select {
		case <-created:
			waiting = false
		case <-time.After(queue.Heartbeat):
			if held {
				renewed, failure := k.write(lasting, mine)
				held = renewed || failure != nil
			}
		}
	}
	var failure error
	if held {
		held, failure = k.write(lasting, keyClaim{Session: info.ID, Digest: mine.Digest})
	}
	if err == nil && !held {
		return schema.Session{}, false, cmp.Or(failure, k.t.DeleteSession(lasting, info.ID))
	}
	return info, err == nil, err
}
