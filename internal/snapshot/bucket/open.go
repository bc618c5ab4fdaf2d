package bucket

import (
	"context"
	"errors"
	"fmt"
	"net/url"

	"gocloud.dev/blob/memblob"
)

// Open opens s3://BUCKET/FOLDER?OPTIONS, without calling the server; file:///FOLDER,
// which it makes if need be; or mem://, which lasts as long as the Bucket.
func Open(ctx context.Context, address string) (*Bucket, error) {
	u, err := url.Parse(address)
	if err != nil {
		return nil, errors.New("the blob store's address is no URL, such as s3://BUCKET?region=NAME") // err may quote a password.
	}
	if u.User != nil {
		return nil, errors.New("the blob store's address must hold no credentials; set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY")
	}
	switch u.Scheme {
	case "s3":
		return openS3(ctx, u)
	case "file":
		if u.Host != "" || u.Path == "" || u.RawQuery != "" {
			return nil, fmt.Errorf("the blob store %q must be file:// and an absolute path, such as file:///var/lib/snapshots", address)
		}
		return OpenFolder(u.Path)
	case "mem":
		return &Bucket{blobs: memblob.OpenBucket(nil), name: "mem://"}, nil
	}
	return nil, fmt.Errorf("the blob store %q must start with s3:// or file://", address)
}
