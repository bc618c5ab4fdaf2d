package bucket

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"gocloud.dev/blob"
	"gocloud.dev/blob/fileblob"

	"github.com/sandfleet/sandfleet/internal/snapshot"
)

// OpenFolder opens a folder as a bucket, and makes it if need be.
func OpenFolder(dir string) (*Bucket, error) {
	dir, err := filepath.Abs(dir)
	if err == nil {
		err = os.MkdirAll(dir, 0o700)
	}
	if err != nil {
		return nil, fmt.Errorf("make the blob store's folder: %w", err)
	}
	blobs, err := fileblob.OpenBucket(dir, &fileblob.Options{NoTempDir: true, DirFileMode: 0o700, Metadata: fileblob.MetadataDontWrite})
	if err != nil {
		return nil, fmt.Errorf("open the blob store's folder: %w", err)
	}
	return &Bucket{blobs: blobs, name: dir, dir: dir}, nil
}

// putFile makes a snapshot outlast a power cut, which the driver does not. The
// names of chunks are synced all at once, before the manifest that needs them.
func (b *Bucket) putFile(ctx context.Context, key snapshot.Key, data []byte) error {
	if key.Kind != snapshot.Manifests {
		return b.writeFile(ctx, key, data)
	}
	scope := filepath.Join(b.dir, string(key.Tier), key.Tenant)
	if err := syncFolders(filepath.Join(scope, string(snapshot.Chunks))); err != nil {
		return err
	}
	if err := b.writeFile(ctx, key, data); err != nil {
		return err
	}
	return syncFolders(filepath.Join(scope, string(key.Kind)), scope, filepath.Dir(scope), b.dir)
}

// writeFile stands in for the driver's Upload, which keeps what a failed write left.
func (b *Bucket) writeFile(ctx context.Context, key snapshot.Key, data []byte) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	var file *os.File
	w, err := b.blobs.NewWriter(ctx, path(key), &blob.WriterOptions{
		ContentType: contentType,
		BeforeWrite: func(as func(any) bool) error { as(&file); return nil },
	})
	if err != nil {
		return err
	}
	// A lease need not outlast its host.
	if _, err = w.Write(data); err == nil && (key.Kind == snapshot.Chunks || key.Kind == snapshot.Manifests) {
		err = file.Sync()
	}
	if err != nil {
		cancel() // Close then discards what was written.
	}
	return cmp.Or(err, w.Close())
}

// syncFolders passes over those that do not exist.
func syncFolders(dirs ...string) error {
	for _, dir := range dirs {
		folder, err := os.Open(dir)
		if err == nil {
			err = cmp.Or(folder.Sync(), folder.Close())
		}
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return nil
}

// listFolder stands in for the driver's listing. That fails when a file is deleted
// meanwhile, and passes over a folder that it cannot read, whose snapshots a
// collector would then take to be gone.
func (b *Bucket) listFolder(scope snapshot.Scope, kind snapshot.Kind) (keys []snapshot.Key, err error) {
	root := string(scope.Tier)
	if scope.Tenant != "" {
		root += "/" + scope.Tenant + "/" + string(kind)
	}
	err = fs.WalkDir(os.DirFS(b.dir), root, func(name string, entry fs.DirEntry, err error) error {
		if errors.Is(err, fs.ErrNotExist) {
			return nil
		}
		if err == nil && !entry.IsDir() {
			keys = appendKey(keys, scope, name)
		}
		return err
	})
	if err != nil {
		return nil, b.explain(err)
	}
	return keys, nil
}

// appendKey passes over a path that the store did not make.
func appendKey(keys []snapshot.Key, scope snapshot.Scope, path string) []snapshot.Key {
	names := strings.Split(path, "/")
	if len(names) != 4 || names[3] == "" {
		return keys
	}
	scope.Tenant = names[1]
	return append(keys, snapshot.Key{Scope: scope, Kind: snapshot.Kind(names[2]), Name: names[3]})
}
