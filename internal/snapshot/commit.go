package snapshot

import (
	"context"
	"crypto/rand"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"
)

// Commit waits for the chunks, and then writes the manifest, which replaces any
// with the same ID. It returns the manifest as stored, and the bytes of the chunks
// that were new. No call to the Sink may overlap it or follow it.
//
// If the back end fails while it takes the manifest, the snapshot may exist all
// the same. It is whole if it does.
func (w *Writer) Commit(ctx context.Context, m Manifest) (_ Manifest, storedBytes int64, err error) {
	defer w.Abort()
	defer context.AfterFunc(ctx, func() { w.fail(ctx.Err()) })()
	m.Format, m.Scope = Format, w.scope
	if m.ID == "" {
		m.ID = strings.ToLower(rand.Text())
	}
	if m.CreatedAt.IsZero() {
		m.CreatedAt = time.Now().UTC()
	}
	if !plain(m.ID) {
		return Manifest{}, 0, fmt.Errorf("the snapshot id %q is not %s", m.ID, plainRule)
	}
	snap, err := w.finish(ctx, m)
	if err == nil {
		err = w.publish(ctx, snap)
	}
	if err != nil {
		return Manifest{}, 0, err
	}
	w.store.recent.add(snap)
	w.store.meters.settle(w, snap)
	return snap.Manifest, snap.StoredBytes, nil
}

// flush waits for the uploads, and returns a part's complete rows.
func (w *Writer) flush(p *partWriter) ([]ref, error) {
	w.busy.Wait()
	rows := joinHoles(p.rows)
	for i, r := range rows {
		if !r.Hole() {
			rows[i] = w.refs[r.Chunk]
		}
	}
	return rows, w.check(nil)
}

// finish stores the last of the chunks, and the table that lists them.
func (w *Writer) finish(ctx context.Context, m Manifest) (*Snapshot, error) {
	snap := &Snapshot{store: w.store, rows: map[string][]ref{}}
	slices.SortFunc(w.parts, func(a, b *partWriter) int { return strings.Compare(a.name, b.name) })
	m.Parts = make([]Part, len(w.parts))
	var table []byte
	for i, p := range w.parts {
		rows, err := w.flush(p)
		if err != nil {
			return nil, err
		}
		snap.rows[p.name], m.Parts[i] = rows, Part{Name: p.name, Size: p.size, Rows: len(rows)}
		for _, r := range rows {
			table = appendRow(table, r)
		}
	}
	if rows := len(table) / rowBytes; rows > maxRows {
		return nil, fmt.Errorf("the snapshot has %d chunks and holes, and the most is %d", rows, maxRows)
	}
	pages := &partWriter{w: w}
	for page := range slices.Chunk(table, cut/rowBytes*rowBytes) {
		if _, err := pages.Add(ctx, page); err != nil {
			return nil, err
		}
	}
	rows, err := w.flush(pages)
	m.StoredBytes = w.stored.Load()
	snap.Manifest, snap.head = m, head{Manifest: m, Table: rows}
	return snap, err
}

// publish writes the manifest, at a time when every chunk is safe.
func (w *Writer) publish(ctx context.Context, snap *Snapshot) error {
	data, err := snap.head.encode()
	if err != nil {
		return err
	}
	if err := w.charge(ctx, object{sum: snap.head.sum}, snap.head.size); err != nil {
		return err
	}
	refs, key := slices.Collect(maps.Values(w.refs)), w.scope.key(Manifests, snap.ID)
	checked, err := w.guard.confirm(ctx, refs, 0)
	if err != nil {
		return err
	}
	if err = w.put(ctx, key, data); err != nil {
		return fmt.Errorf("store the manifest: %w", err)
	}
	// The process may have been frozen just before that write.
	if _, err = w.guard.confirm(ctx, refs, checked); err != nil {
		_ = w.store.backend.Delete(context.WithoutCancel(ctx), key)
	}
	return err
}
