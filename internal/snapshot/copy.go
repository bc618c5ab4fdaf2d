package snapshot

import (
	"context"
	"errors"
	"io"
	"slices"

	"github.com/sandfleet/sandfleet/schema"
)

// Copy gives a snapshot to the same tenant on another tier, under the same ID,
// unless it is there already. The copy is a snapshot of its own, to be deleted on
// its own. quota is as for SetQuota. Only a dispatcher has the rights to both tiers.
//
// Edits may change the copy's manifest, and leave out some of its Parts. Under
// another ID it may stay on its tier, where it shares the original's chunks.
func (s *Store) Copy(ctx context.Context, from Scope, id string, to schema.Tier, quota int64, edits ...func(*Manifest)) (Manifest, error) {
	snap, err := s.Get(ctx, from, id)
	if err != nil {
		return Manifest{}, err
	}
	m, target := snap.Manifest, Scope{from.Tenant, to}
	m.Parts = slices.Clone(m.Parts)
	for _, edit := range edits {
		edit(&m)
	}
	there, err := s.Describe(ctx, target, m.ID)
	if err == nil && there.CreatedAt.Equal(m.CreatedAt) || err != nil && !errors.Is(err, ErrNotFound) && !broken(err) {
		return there, err
	}
	w := s.Begin(target)
	defer w.Abort()
	w.SetQuota(quota)
	transfer := snap.copyPart
	if target == from {
		transfer = snap.sharePart
	}
	for _, p := range m.Parts {
		if err := transfer(ctx, snap.rows[p.Name], w.Part(p.Name)); err != nil {
			return Manifest{}, err
		}
	}
	m, _, err = w.Commit(ctx, m)
	return m, err
}

// sharePart reads only the chunks that a collection has marked.
func (s *Snapshot) sharePart(ctx context.Context, rows []ref, to PartWriter) error {
	for i, r := range rows {
		shared, err := to.Reuse(ctx, r.Chunk)
		if err == nil && !shared {
			err = s.copyPart(ctx, rows[i:i+1], to)
		}
		if err != nil {
			return err
		}
	}
	return nil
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
