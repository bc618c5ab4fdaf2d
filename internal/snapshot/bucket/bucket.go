// Package bucket keeps snapshots in a bucket or a folder, as TIER/TENANT/KIND/NAME.
package bucket

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"syscall"
	"time"

	"gocloud.dev/blob"
	"gocloud.dev/gcerrors"

	"github.com/sandfleet/sandfleet/internal/snapshot"
)

const (
	// callTimeout bounds one call to the bucket, its retries included.
	callTimeout = 30 * time.Second
	// pageKeys is the most that S3 lists at a time.
	pageKeys = 1000
)

// Bucket is a snapshot.Backend.
type Bucket struct {
	blobs *blob.Bucket
	// dir is set if the bucket is a folder.
	dir string
}

var _ snapshot.Backend = (*Bucket)(nil)

// Close frees the bucket's connections.
func (b *Bucket) Close() error { return b.blobs.Close() }

func path(key snapshot.Key) string {
	return string(key.Tier) + "/" + key.Tenant + "/" + string(key.Kind) + "/" + key.Name
}

// Put implements snapshot.Backend.
func (b *Bucket) Put(ctx context.Context, key snapshot.Key, data []byte) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	var file *os.File
	w, err := b.blobs.NewWriter(ctx, path(key), &blob.WriterOptions{
		ContentType: "application/octet-stream",
		BeforeWrite: func(as func(any) bool) error { as(&file); return nil },
	})
	if err != nil {
		return translate(err)
	}
	// The driver for folders does not sync by itself. A lease need not outlast its host.
	if _, err = w.Write(data); err == nil && file != nil && (key.Kind == snapshot.Chunks || key.Kind == snapshot.Manifests) {
		err = file.Sync()
	}
	if err != nil {
		cancel() // Close then discards what was written.
	}
	return translate(cmp.Or(err, w.Close()))
}

// Get implements snapshot.Backend.
func (b *Bucket) Get(ctx context.Context, key snapshot.Key) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	r, err := b.blobs.NewReader(ctx, path(key), nil)
	if err != nil {
		return nil, translate(err)
	}
	defer r.Close()
	if r.Size() < 0 || r.Size() > snapshot.MaxObject {
		return nil, fmt.Errorf("%w: an object has %d bytes", snapshot.ErrDamaged, r.Size())
	}
	data := make([]byte, r.Size())
	_, err = io.ReadFull(r, data)
	return data, translate(err)
}

// Stat implements snapshot.Backend.
func (b *Bucket) Stat(ctx context.Context, key snapshot.Key) (snapshot.Info, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	attributes, err := b.blobs.Attributes(ctx, path(key))
	if err != nil {
		return snapshot.Info{}, translate(err)
	}
	return snapshot.Info{Size: attributes.Size, Written: attributes.ModTime}, nil
}

// Delete implements snapshot.Backend.
func (b *Bucket) Delete(ctx context.Context, key snapshot.Key) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	if err := translate(b.blobs.Delete(ctx, path(key))); !errors.Is(err, snapshot.ErrNotFound) {
		return err
	}
	return nil
}

// List implements snapshot.Backend.
func (b *Bucket) List(ctx context.Context, scope snapshot.Scope, kind snapshot.Kind) (keys []snapshot.Key, err error) {
	if b.dir != "" {
		return b.listFolder(scope, kind)
	}
	options := &blob.ListOptions{Prefix: string(scope.Tier) + "/"}
	if scope.Tenant != "" {
		options.Prefix = path(snapshot.Key{Scope: scope, Kind: kind})
	}
	for token := blob.FirstPageToken; len(token) > 0; {
		var page []*blob.ListObject
		call, cancel := context.WithTimeout(ctx, callTimeout)
		page, token, err = b.blobs.ListPage(call, token, pageKeys, options)
		cancel()
		if err != nil {
			return nil, fmt.Errorf("the bucket: %w", err)
		}
		for _, object := range page {
			keys = appendKey(keys, scope, object.Key)
		}
	}
	return keys, nil
}

func translate(err error) error {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, syscall.ENOSPC), errors.Is(err, syscall.EDQUOT):
		return fmt.Errorf("%w: %w", snapshot.ErrFull, err)
	case gcerrors.Code(err) == gcerrors.NotFound:
		return snapshot.ErrNotFound
	}
	return fmt.Errorf("the bucket: %w", err)
}
