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
	return snapshot.New(backend, snapshot.Options{CacheDir: filepath.Join(w.o.Dir, "snapshots"), CacheBytes: w.o.CacheMB << 20})
}

// origin opens a snapshot for a pool, whose image must be the one that it was made on.
func (w *Worker) origin(ctx context.Context, scope snapshot.Scope, id string, p *pool) (*snapshot.Snapshot, error) {
	from, err := w.snapshots.Get(ctx, scope, id)
	switch {
	case errors.Is(err, snapshot.ErrNotFound):
		return nil, saved.Unknown(id)
	case err != nil:
		return nil, saved.Refusal(err)
	case from.ImageDigest != p.digest:
		return nil, schema.Errorf(schema.CodeUnavailable,
			"the snapshot was made on image %q with the digest %s, but worker %s has %s under that name; start a worker with the snapshot's image",
			from.Image, from.ImageDigest, w.o.Name, p.digest)
	}
	return from, nil
}

func originOf(from *snapshot.Snapshot) engine.Origin {
	return engine.Origin{Saved: engine.Saved{Memory: from.Memory, State: from.State, WhyNoMemory: saved.Summary(from.Manifest).WhyNoMemory}, Parts: from}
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
