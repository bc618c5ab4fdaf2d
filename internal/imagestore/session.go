package imagestore

import (
	"archive/tar"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"path"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/sandfleet/sandfleet/internal/filetree"
	"github.com/sandfleet/sandfleet/internal/saved"
	"github.com/sandfleet/sandfleet/internal/snapshot"
)

const (
	tarBlock = 512
	// mostEditBytes bounds the edits of one layer, which are held in memory.
	mostEditBytes = 64 << 20
)

// beyondOCI has the records of docs/internals.md that other tools would misread.
var beyondOCI = map[string]string{
	"SANDFLEET.literal": "has a name that images keep for deleted files; rename it",
	"SANDFLEET.sequel":  "has too many holes; fill them with cp --sparse=never",
}

// PutChanges makes a layer of the files in a session's snapshot, without /dev/shm. In
// the snapshot's own scope, the two share every chunk that no editor changes.
func (s Store) PutChanges(ctx context.Context, snap *snapshot.Snapshot, editors ...Editor) (v1.Hash, error) {
	end, changes, err := endOfRoot(ctx, snap, editors)
	if err != nil {
		return v1.Hash{}, err
	}
	files, err := snap.Open(ctx, saved.FilesPart)
	if err != nil {
		return v1.Hash{}, err
	}
	defer files.Close()
	layer := io.MultiReader(changes.apply(io.LimitReader(files, end)), bytes.NewReader(make([]byte, 2*tarBlock)))
	return s.putLayer(ctx, layer, putting{like: changes.resize(snap.Chunks(saved.FilesPart))})
}

// endOfRoot returns the offset of /dev/shm, which comes last, and the edits to what is before it.
func endOfRoot(ctx context.Context, snap *snapshot.Snapshot, editors []Editor) (end int64, changes edits, err error) {
	files, err := snap.Open(ctx, saved.FilesPart)
	if err != nil {
		return 0, nil, err
	}
	defer files.Close()
	source := &io.LimitedReader{R: files, N: filetree.MaxBytes}
	held := 0
	for archive, size := tar.NewReader(source), int64(0); ; {
		h, err := archive.Next()
		if errors.Is(err, io.EOF) {
			return end, changes.standing(), nil
		}
		if err != nil {
			return 0, nil, fmt.Errorf("read the snapshot's files: %w", err)
		}
		name := path.Join("/", h.Name)
		if strings.HasPrefix(name+"/", "/dev/shm/") {
			return end, changes.standing(), nil
		}
		for record, why := range beyondOCI {
			if h.PAXRecords[record] != "" {
				return 0, nil, fmt.Errorf("%w: %.200q %s", filetree.ErrUnusable, name, why)
			}
		}
		if h.Size > filetree.MaxBytes-size {
			return 0, nil, fmt.Errorf("%w: with %.200q it holds more than %d GiB, holes included", filetree.ErrUnusable, name, filetree.MaxBytes>>30)
		}
		edit, err := consult(editors, h, archive)
		if err == nil {
			_, err = io.Copy(io.Discard, archive)
		}
		if err != nil {
			return 0, nil, fmt.Errorf("read the snapshot's files: %w", err)
		}
		start := end
		size, end = size+max(h.Size, 0), (filetree.MaxBytes-source.N+tarBlock-1)/tarBlock*tarBlock
		if edit != nil {
			if held += tarBlock + len(edit.With); held > mostEditBytes {
				return 0, nil, fmt.Errorf("%w: with %.200q, over %d MiB of it must be rewritten", filetree.ErrUnusable, name, mostEditBytes>>20)
			}
			edit.from, edit.to, changes = start, end, append(changes, edit)
		}
	}
}
