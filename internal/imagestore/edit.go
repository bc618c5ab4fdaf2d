package imagestore

import (
	"archive/tar"
	"bytes"
	"io"
	"slices"

	"github.com/sandfleet/sandfleet/internal/snapshot"
)

// Editor is shown each entry of a snapshot's files in turn. It returns nil for one that is to stay.
type Editor func(h *tar.Header, content io.Reader) (*Edit, error)

// Edit replaces one entry.
type Edit struct {
	// With holds whole entries of a tar, or nothing.
	With []byte
	// Withdrawn may be set while the editor looks at later entries.
	Withdrawn bool

	from, to int64
}

// consult returns the first edit that any editor has for an entry.
func consult(editors []Editor, h *tar.Header, content io.Reader) (*Edit, error) {
	for _, editor := range editors {
		if edit, err := editor(h, content); edit != nil || err != nil {
			return edit, err
		}
	}
	return nil, nil
}

// edits are in the order of their entries.
type edits []*Edit

func (all edits) standing() edits {
	return slices.DeleteFunc(all, func(e *Edit) bool { return e.Withdrawn })
}

func (all edits) apply(original io.Reader) io.Reader {
	var pieces []io.Reader
	var at int64
	for _, e := range all {
		pieces = append(pieces, io.LimitReader(original, e.from-at), skipped{io.LimitReader(original, e.to-e.from)}, bytes.NewReader(e.With))
		at = e.to
	}
	return io.MultiReader(append(pieces, original)...)
}

// skipped reads to its end, and gives nothing.
type skipped struct{ source io.Reader }

func (s skipped) Read([]byte) (int, error) {
	if _, err := io.Copy(io.Discard, s.source); err != nil {
		return 0, err
	}
	return 0, io.EOF
}

// resize moves the cuts between chunks along with the bytes around them.
func (all edits) resize(chunks []snapshot.Chunk) (moved []snapshot.Chunk) {
	var oldCut, lastCut, growth int64
	for _, chunk := range chunks {
		for oldCut += chunk.Size; len(all) > 0 && all[0].to <= oldCut; all = all[1:] {
			growth += int64(len(all[0].With)) - (all[0].to - all[0].from)
		}
		cut := oldCut + growth
		if len(all) > 0 && all[0].from < oldCut {
			cut = all[0].from + growth
		}
		if cut > lastCut {
			moved, lastCut = append(moved, snapshot.Chunk{Size: cut - lastCut}), cut
		}
	}
	return moved
}
