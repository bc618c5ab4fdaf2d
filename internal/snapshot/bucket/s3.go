package bucket

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"

	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/smithy-go"
	smithyhttp "github.com/aws/smithy-go/transport/http"
	"gocloud.dev/blob"
	"gocloud.dev/blob/s3blob"
)

func openS3(ctx context.Context, u *url.URL) (*Bucket, error) {
	if u.Host == "" {
		return nil, fmt.Errorf("the blob store %q names no bucket; write s3://BUCKET or s3://BUCKET/FOLDER", u)
	}
	name := "s3://" + u.Host
	query, err := s3Options(u.RawQuery)
	if err != nil {
		return nil, fmt.Errorf("the options of the blob store %s: %w", name, err)
	}
	blobs, err := new(s3blob.URLOpener).OpenBucketURL(ctx, &url.URL{Scheme: u.Scheme, Host: u.Host, RawQuery: query.Encode()})
	if err != nil {
		return nil, fmt.Errorf("the blob store %s: %w", name, err)
	}
	if client := new(s3.Client); blobs.As(&client) && client.Options().Region == "" {
		return nil, errors.Join(fmt.Errorf("the blob store %s has no region; add ?region=NAME, or set AWS_REGION", name), blobs.Close())
	}
	if folder := strings.Trim(u.Path, "/"); folder != "" {
		blobs = blob.PrefixedBucket(blobs, folder+"/")
	}
	return &Bucket{blobs: blobs, name: name}, nil
}

// s3Options adds to the driver's options the defaults that suit the store.
func s3Options(raw string) (url.Values, error) {
	query, err := url.ParseQuery(raw)
	if err != nil {
		return nil, err
	}
	// All that is read is checked by SHA-256, and the SDK logs each answer that has no checksum.
	defaults := map[string]string{"response_checksum_validation": "when_required"}
	if query.Has("endpoint") {
		endpoint, err := url.Parse(query.Get("endpoint"))
		if err != nil || endpoint.Scheme != "http" && endpoint.Scheme != "https" || endpoint.Host == "" || endpoint.User != nil {
			return nil, errors.New("endpoint must be a URL such as https://s3.example.com:8333, with no password in it")
		}
		defaults["use_path_style"] = "true" // Few servers have a DNS name for each bucket.
	}
	for name, value := range defaults {
		if !query.Has(name) {
			query.Set(name, value)
		}
	}
	return query, nil
}

// s3Code returns the server's name for an error, if it gave one.
func s3Code(err error) string {
	if refusal, ok := errors.AsType[smithy.APIError](err); ok {
		return refusal.ErrorCode()
	}
	return ""
}

// s3Full knows how servers that have a limit say that it is reached.
func s3Full(err error) bool {
	answer, ok := errors.AsType[*smithyhttp.ResponseError](err)
	return ok && answer.HTTPStatusCode() == http.StatusInsufficientStorage || strings.HasSuffix(s3Code(err), "QuotaExceeded")
}
