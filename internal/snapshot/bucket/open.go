package bucket

import (
	"context"
	"errors"
	"fmt"
	"net/url"

	"gocloud.dev/blob/memblob"
)

// Open opens file:///FOLDER, which it makes if need be, or mem://, which lasts as
// long as the Bucket.
func Open(ctx context.Context, address string) (*Bucket, error) {
	u, err := url.Parse(address)
	if err != nil {
		return nil, fmt.Errorf("the blob store's address is no URL: %w", errors.Unwrap(err))
	}
	switch u.Scheme {
	case "file":
		if u.Host != "" || u.Path == "" || u.RawQuery != "" {
			return nil, fmt.Errorf("the blob store %q must be file:// and an absolute path, such as file:///var/lib/snapshots", u.Redacted())
		}
		return OpenFolder(u.Path)
	case "mem":
		return &Bucket{blobs: memblob.OpenBucket(nil)}, nil
	}
	return nil, fmt.Errorf("the blob store %q must start with file:// or mem://", u.Redacted())
}
