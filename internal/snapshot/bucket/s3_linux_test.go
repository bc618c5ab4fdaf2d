package bucket_test

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strconv"
	"strings"
	"testing"

	"github.com/sandfleet/sandfleet/internal/snapshot"
	"github.com/sandfleet/sandfleet/internal/snapshot/bucket"
	"github.com/sandfleet/sandfleet/internal/snapshot/snapshottest"
	"github.com/sandfleet/sandfleet/schema"
)

func openS3(t *testing.T, endpoint, path, profile string) *bucket.Bucket {
	return open(t, fmt.Sprintf("s3://%s?region=us-east-1&endpoint=%s&profile=%s", path, endpoint, profile))
}

func TestS3(t *testing.T) {
	const name = snapshottest.BucketName
	endpoint := snapshottest.SeaweedFS(t)
	dispatcher, worker := openS3(t, endpoint, name, "default"), openS3(t, endpoint, name, "process")

	t.Run("conforms with a worker's rights", func(t *testing.T) { snapshottest.Conform(t, worker, worker) })

	t.Run("conforms where a missing object is forbidden", func(t *testing.T) {
		target, err := url.Parse(endpoint)
		check(t, err)
		proxy := httputil.NewSingleHostReverseProxy(target)
		proxy.ModifyResponse = func(answer *http.Response) error {
			if answer.StatusCode == http.StatusNotFound {
				answer.Body.Close()
				*answer = http.Response{StatusCode: http.StatusForbidden, Header: http.Header{}, Body: http.NoBody}
			}
			return nil
		}
		front := httptest.NewServer(proxy)
		defer front.Close()
		secretive := openS3(t, front.URL, name, "process")
		snapshottest.Conform(t, secretive, secretive)
	})

	t.Run("a worker reaches no other tier", func(t *testing.T) {
		ctx, other := t.Context(), snapshot.Key{Scope: snapshot.Scope{Tenant: "acme", Tier: schema.TierMicroVM}, Kind: snapshot.Chunks, Name: "a"}
		check(t, openS3(t, endpoint, name, "microvm").Put(ctx, other, []byte("theirs")))
		for _, other.Name = range []string{"absent", "a"} {
			_, getErr := worker.Get(ctx, other)
			_, statErr := worker.Stat(ctx, other)
			_, listErr := worker.List(ctx, other.Scope, other.Kind)
			for i, err := range []error{getErr, statErr, listErr, worker.Put(ctx, other, []byte("mine")), worker.Delete(ctx, other)} {
				if err == nil || !strings.Contains(err.Error(), "AccessDenied") {
					t.Errorf("call %d about %q gave %v", i, other.Name, err)
				}
			}
		}
		if got, err := dispatcher.Get(ctx, other); string(got) != "theirs" {
			t.Errorf("the chunk is now %q: %v", got, err)
		}
	})

	t.Run("a folder is a store of its own, and lists past a page", func(t *testing.T) {
		const objects = 7
		bucket.SetPageKeys(t, 3)
		folder := openS3(t, endpoint, name+"/fleets/one/", "default")
		for i := range objects {
			check(t, folder.Put(t.Context(), chunkKey(strconv.Itoa(i)), []byte("x")))
		}
		for b, want := range map[*bucket.Bucket]int{folder: objects, dispatcher: 0} {
			if keys, err := b.List(t.Context(), acme, snapshot.Chunks); err != nil || len(keys) != want {
				t.Errorf("listed %d chunks, want %d: %v", len(keys), want, err)
			}
		}
	})

	t.Run("a missing bucket is not a missing snapshot", func(t *testing.T) {
		_, err := snapshottest.On(t, openS3(t, endpoint, "misspelt", "default")).Get(t.Context(), acme, "a")
		if err == nil || errors.Is(err, snapshot.ErrNotFound) || !strings.Contains(err.Error(), "s3://misspelt") || !strings.Contains(err.Error(), "NoSuchBucket") {
			t.Errorf("got %v", err)
		}
	})
}

// SeaweedFS has no such answers, so a stand-in gives those of MinIO and Ceph.
func TestAnS3ServerCanSayThatItIsFull(t *testing.T) {
	snapshottest.DummyAWS(t)
	for code, status := range map[string]int{"XMinioStorageFull": http.StatusInsufficientStorage, "QuotaExceeded": http.StatusForbidden, "AccessDenied": http.StatusForbidden} {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			_, _ = io.Copy(io.Discard, r.Body)
			w.WriteHeader(status)
			fmt.Fprintf(w, "<Error><Code>%s</Code></Error>", code)
		}))
		defer server.Close()
		err := openS3(t, server.URL, "any", "default").Put(t.Context(), chunkKey("a"), []byte("x"))
		if err == nil || errors.Is(err, snapshot.ErrFull) == (code == "AccessDenied") {
			t.Errorf("%s gave %v", code, err)
		}
	}
}

func TestABadAddressIsRefusedWithItsCause(t *testing.T) {
	snapshottest.DummyAWS(t)
	for address, want := range map[string]string{
		"snapshots":                                  "must start with s3:// or file://",
		"gs://snapshots":                             "must start with s3:// or file://",
		"file://relative/folder":                     "an absolute path",
		"file:///dev/null/folder":                    "not a directory",
		"s3://":                                      "names no bucket",
		"s3://b":                                     "has no region",
		"s3://b?region=r&colour=red":                 `unknown query parameter "colour"`,
		"s3://b?region=r;x":                          "semicolon",
		"s3://b?region=r&profile=none":               "none",
		"s3://b?endpoint=localhost:8333":             "endpoint must be a URL",
		"s3://key:hunter2@b":                         "must hold no credentials",
		"s3://key:hunter2/x@b":                       "is no URL",
		"s3://b?endpoint=http://k:hunter2@localhost": "no password",
	} {
		if _, err := bucket.Open(t.Context(), address); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s gave %v, want %q and no password", address, err, want)
		}
	}
}
