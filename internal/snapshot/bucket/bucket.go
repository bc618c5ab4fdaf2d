// Package bucket keeps snapshots in a bucket or a folder, as TIER/TENANT/KIND/NAME.
package bucket

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"gocloud.dev/blob"

	"github.com/sandfleet/sandfleet/internal/snapshot"
)

const (
	// callTimeout bounds one call to the bucket, its retries included.
	callTimeout = 30 * time.Second
	contentType = "application/octet-stream"
)

// pageKeys is the most that S3 lists at a time.
var pageKeys = 1000

// Bucket is a snapshot.Backend.
type Bucket struct {
	blobs *blob.Bucket
	// name stands for it in errors.
	name string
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
	if b.dir != "" {
		return b.explain(b.putFile(ctx, key, data))
	}
	return b.explain(b.blobs.Upload(ctx, path(key), bytes.NewReader(data), &blob.WriterOptions{ContentType: contentType}))
}

// Get implements snapshot.Backend.
func (b *Bucket) Get(ctx context.Context, key snapshot.Key) (data []byte, err error) {
	err = b.onObject(ctx, key, func(ctx context.Context, path string) error {
		r, err := b.blobs.NewReader(ctx, path, nil)
		if err != nil {
			return err
		}
		defer r.Close()
		if r.Size() < 0 || r.Size() > snapshot.MaxObject {
			return fmt.Errorf("%w: %s has %d bytes", snapshot.ErrDamaged, path, r.Size())
		}
		data = make([]byte, r.Size())
		_, err = io.ReadFull(r, data)
		return err
	})
	return data, err
}

// Stat implements snapshot.Backend.
func (b *Bucket) Stat(ctx context.Context, key snapshot.Key) (info snapshot.Info, err error) {
	err = b.onObject(ctx, key, func(ctx context.Context, path string) error {
		attributes, err := b.blobs.Attributes(ctx, path)
		if err == nil {
			info = snapshot.Info{Size: attributes.Size, Written: attributes.ModTime}
		}
		return err
	})
	return info, err
}

// Delete implements snapshot.Backend.
func (b *Bucket) Delete(ctx context.Context, key snapshot.Key) error {
	err := b.onObject(ctx, key, func(ctx context.Context, path string) error { return b.blobs.Delete(ctx, path) })
	if errors.Is(err, snapshot.ErrNotFound) {
		return nil
	}
	return err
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
			return nil, b.explain(err)
		}
		for _, object := range page {
			keys = appendKey(keys, scope, object.Key)
		}
	}
	return keys, nil
}
