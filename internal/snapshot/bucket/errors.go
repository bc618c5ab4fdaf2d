package bucket

import (
	"context"
	"errors"
	"fmt"
	"syscall"

	"gocloud.dev/blob"
	"gocloud.dev/gcerrors"

	"github.com/sandfleet/sandfleet/internal/snapshot"
)

// onObject makes one bounded call about an object that may not exist.
func (b *Bucket) onObject(ctx context.Context, key snapshot.Key, call func(ctx context.Context, path string) error) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	err := call(ctx, path(key))
	// To a caller who may list only part of a bucket, S3 may answer 403 in place of 404.
	if gcerrors.Code(err) == gcerrors.PermissionDenied && b.dir == "" {
		page, _, failure := b.blobs.ListPage(ctx, blob.FirstPageToken, 1, &blob.ListOptions{Prefix: path(key)})
		if failure != nil {
			return b.explain(failure)
		}
		if len(page) == 0 || page[0].Key != path(key) {
			return snapshot.ErrNotFound
		}
		err = call(ctx, path(key)) // It may just have been written.
	}
	if gcerrors.Code(err) == gcerrors.NotFound && s3Code(err) != "NoSuchBucket" {
		return snapshot.ErrNotFound
	}
	return b.explain(err)
}

// explain names the bucket in an error, if there is one.
func (b *Bucket) explain(err error) error {
	if err == nil {
		return nil
	}
	if errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT) || s3Full(err) {
		return fmt.Errorf("%w: %s: %w", snapshot.ErrFull, b.name, err)
	}
	return fmt.Errorf("the blob store %s: %w", b.name, err)
}
