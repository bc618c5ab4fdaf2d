package build

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/sandfleet/sandfleet/internal/imagestore"
	"github.com/sandfleet/sandfleet/internal/snapshot"
)

// keyFormat changes when the same step would leave other files.
const keyFormat = 1

// key returns the cache's id for what follows the last step. With that step's time in
// it, nothing that came after a step is found again once the step has run anew.
func (r *stageRun) key(content any) string {
	sum := sha256.New()
	_ = json.NewEncoder(sum).Encode([]any{keyFormat, r.base.Owner, r.base.Digest, r.at.ID, r.at.CreatedAt.UTC(), content}) // It is plain data.
	return fmt.Sprintf("%s%.20x", imagestore.StepPrefix, sum.Sum(nil))
}

func (r *stageRun) lookUp(ctx context.Context, id string) (m snapshot.Manifest, found bool, err error) {
	if r.Request.NoCache {
		return m, false, nil
	}
	m, err = r.Store.Snapshots.Describe(ctx, r.Cache, id)
	if errors.Is(err, snapshot.ErrNotFound) || errors.Is(err, snapshot.ErrDamaged) {
		return m, false, nil
	}
	return m, err == nil, err
}

// keep puts the sandbox's files in the cache.
func (r *stageRun) keep(ctx context.Context, id string) (snapshot.Manifest, error) {
	taken, err := r.sandbox.Save(ctx)
	if err != nil {
		return snapshot.Manifest{}, err
	}
	defer r.Store.Snapshots.Delete(ctx, r.Cache, taken) //nolint:errcheck // or else it expires
	return r.Store.Snapshots.Copy(ctx, r.Cache, taken, r.Cache.Tier, r.Store.Quota, func(m *snapshot.Manifest) {
		m.ID, m.Session, m.ExpiresAt = id, "", time.Time{}
	})
}

// layer returns the layer that the last step's files make. A snapshot with no parts remembers it.
func (r *stageRun) layer(ctx context.Context) (v1.Hash, error) {
	id := r.key(imagestore.LayerLabel)
	r.Holds = append(r.Holds, id)
	note, _, err := r.lookUp(ctx, id)
	if err != nil {
		return v1.Hash{}, err
	}
	if diffID, err := v1.NewHash(note.Labels[imagestore.LayerLabel]); err == nil {
		if _, err := r.Store.Layer(ctx, diffID); err == nil {
			return diffID, nil
		}
	}
	files, err := r.Store.Snapshots.Get(ctx, r.Cache, r.at.ID)
	if err != nil {
		return v1.Hash{}, err
	}
	diffID, err := r.Store.PutChanges(ctx, files, r.withoutPlatform(ctx))
	if err != nil {
		return v1.Hash{}, err
	}
	w := r.Store.Snapshots.Begin(r.Cache)
	w.SetQuota(r.Store.Quota)
	_, _, err = w.Commit(ctx, snapshot.Manifest{ID: id, Labels: map[string]string{imagestore.LayerLabel: diffID.String()}})
	return diffID, err
}
