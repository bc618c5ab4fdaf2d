//go:build linux

package worker

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"path/filepath"

	"github.com/sandfleet/sandfleet/internal/queue"
	"github.com/sandfleet/sandfleet/internal/saved"
	"github.com/sandfleet/sandfleet/internal/snapshot"
	"github.com/sandfleet/sandfleet/schema"
	"github.com/sandfleet/sandfleet/worker/internal/engine"
)

func (w *Worker) openSnapshots() (*snapshot.Store, error) {
	backend, err := saved.Backend(w.life, w.queue, w.o.BlobStore)
	if err != nil {
		return nil, err
	}
	if w.images.store, err = snapshot.New(backend, snapshot.Options{}); err != nil {
		return nil, err
	}
	return snapshot.New(backend, snapshot.Options{CacheDir: filepath.Join(w.o.Dir, "snapshots"), CacheBytes: w.o.CacheMB << 20})
}

// origin opens a snapshot for a pool. On another build of its image it has only its files.
func (w *Worker) origin(ctx context.Context, scope snapshot.Scope, id string, p *pool) (_ engine.Origin, imageChanged bool, _ error) {
	from, err := w.snapshots.Get(ctx, scope, id)
	if errors.Is(err, snapshot.ErrNotFound) {
		err = saved.Unknown(id)
	}
	if err != nil {
		return engine.Origin{}, false, saved.Refusal(err)
	}
	kept := engine.Saved{Memory: from.Memory, State: from.State, WhyNoMemory: saved.Summary(from.Manifest).WhyNoMemory}
	if imageChanged = from.ImageDigest != p.digest; imageChanged {
		kept.Memory, kept.WhyNoMemory = "", fmt.Sprintf("it was saved on the image %q with the digest %s, and worker %s has %s under that name",
			from.Image, from.ImageDigest, w.o.Name, p.digest)
	} else if cold := from.ImageOwner != "" && !from.ImageTrusted; cold != p.cold {
		kept.Memory, kept.WhyNoMemory = "", "only one of the snapshot and the new sandbox has its image as an operator's"
	}
	return engine.Origin{Saved: kept, Parts: from}, imageChanged, nil
}

// betterElsewhere reports whether another worker has the very image of a job's snapshot, and this one has not.
func (w *Worker) betterElsewhere(t *task) bool {
	if t.Prefers == "" || t.Prefers == t.image.digest {
		return false
	}
	question := queue.Question{Ref: queue.Ref{Tier: t.Lane.Tier}, Verb: queue.Offers, Image: t.Lane.Image, Digest: t.Prefers}
	answer, err := w.queue.Workers.Ask(t.ctx, question, queue.Heartbeat)
	return answer != "" || err != nil
}

func (w *Worker) offers(question queue.Question) bool {
	p := w.pool(queue.Pool{Tier: question.Tier, Image: question.Image})
	return p != nil && p.digest == question.Digest && p.problem() == "" && w.takesWork()
}

// discard deletes a session's own snapshot, if there is one. Should that fail, a dispatcher collects it.
func (w *Worker) discard(ref queue.SessionRef, id string) {
	if id == "" {
		return
	}
	if err := w.snapshots.Delete(context.WithoutCancel(w.life), saved.Scope(ref), id); err != nil {
		w.log.Debug("left a snapshot to be collected", "snapshot", id, "error", err)
	}
}

func putEnv(ctx context.Context, to snapshot.Sink, env map[string]string) error {
	if len(env) == 0 {
		return nil
	}
	data, err := json.Marshal(env)
	if err != nil {
		return err
	}
	return to.Put(ctx, saved.EnvPart, bytes.NewReader(data))
}

func readEnv(ctx context.Context, from snapshot.Source) (env map[string]string, err error) {
	env = map[string]string{}
	if !from.Has(saved.EnvPart) {
		return env, nil
	}
	content, err := from.Open(ctx, saved.EnvPart)
	if err != nil {
		return nil, err
	}
	defer content.Close()
	if err := json.NewDecoder(io.LimitReader(content, schema.MaxBodyBytes)).Decode(&env); err != nil {
		return nil, fmt.Errorf("read the session's environment: %w", err)
	}
	return env, nil
}
