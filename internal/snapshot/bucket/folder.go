package bucket

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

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
	return &Bucket{blobs: blobs, dir: dir}, nil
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
		return nil, fmt.Errorf("the bucket %s: %w", b.dir, err)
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
