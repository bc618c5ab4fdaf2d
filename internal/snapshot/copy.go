package snapshot

import (
	"context"
	"errors"
	"io"

	"github.com/sandfleet/sandfleet/schema"
)

// Copy gives a snapshot to the same tenant on another tier, under the same ID,
// unless it is there already. The copy is a snapshot of its own, to be deleted on
// its own. quota is as for SetQuota. Only a dispatcher has the rights to both tiers.
func (s *Store) Copy(ctx context.Context, from Scope, id string, to schema.Tier, quota int64) (Manifest, error) {
	snap, err := s.Get(ctx, from, id)
	if err != nil {
		return Manifest{}, err
	}
	target := Scope{from.Tenant, to}
	there, err := s.Describe(ctx, target, id)
	if err == nil && there.CreatedAt.Equal(snap.CreatedAt) || err != nil && !errors.Is(err, ErrNotFound) && !broken(err) {
		return there, err
	}
	w := s.Begin(target)
	defer w.Abort()
	w.SetQuota(quota)
	for _, p := range snap.Parts {
		if err := snap.copyPart(ctx, snap.rows[p.Name], w.Part(p.Name)); err != nil {
			return Manifest{}, err
		}
	}
	m, _, err := w.Commit(ctx, snap.Manifest)
	return m, err
}

// copyPart keeps the cuts, so that copies of related snapshots share their chunks.
func (s *Snapshot) copyPart(ctx context.Context, rows []ref, to PartWriter) error {
	var chunks []ref
	for _, r := range rows {
		if !r.Hole() {
			chunks = append(chunks, r)
		}
	}
	content := s.stream(ctx, chunks)
	defer content.Close()
	buffer := borrow(MaxChunk)
	defer buffers.Put(buffer)
	for _, r := range rows {
		if r.Hole() {
			to.Zeros(r.Size)
			continue
		}
		data := (*buffer)[:r.Size]
		if _, err := io.ReadFull(content, data); err != nil {
			return err
		}
		if _, err := to.Add(ctx, data); err != nil {
			return err
		}
	}
	return nil
}
