package sandbox

import (
	"archive/tar"
	"context"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/containerd/containerd/v2/pkg/archive"

	"github.com/sandfleet/sandfleet/internal/snapshot"
)

// PutFolder stores a folder of the host's own making as a part.
func PutFolder(ctx context.Context, to snapshot.Sink, part, dir string) error {
	read, write := io.Pipe()
	defer read.Close()
	go func() { write.CloseWithError(PackFolder(write, dir)) }()
	return to.Put(ctx, part, read)
}

// PackFolder writes what PutFolder stores.
func PackFolder(to io.Writer, dir string) error {
	packed := tar.NewWriter(to)
	if err := packed.AddFS(os.DirFS(dir)); err != nil {
		return err
	}
	return packed.Close()
}

// GetFolder unpacks a part from PutFolder into a folder that exists.
func GetFolder(ctx context.Context, from snapshot.Source, part, dir string) error {
	packed, err := from.Open(ctx, part)
	if err != nil {
		return err
	}
	defer packed.Close()
	_, err = archive.Apply(ctx, dir, packed, archive.WithNoSameOwner())
	return err
}

// OpenToAll undoes the worker's umask for a folder that sandboxes read, since they run as other users.
func OpenToAll(dir string) error {
	return filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.Type() == fs.ModeSymlink {
			return err
		}
		return os.Chmod(path, 0o755)
	})
}
