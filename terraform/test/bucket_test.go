//go:build deploy && linux

package test

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sandfleet/sandfleet/client"
	"github.com/sandfleet/sandfleet/internal/snapshot"
	"github.com/sandfleet/sandfleet/internal/snapshot/bucket"
	"github.com/sandfleet/sandfleet/internal/snapshot/snapshottest"
	"github.com/sandfleet/sandfleet/schema"
)

// startBucket adds a login to the secrets of each role that runs, and returns the
// value of blob_store. Without SeaweedFS that is nil.
func startBucket(t *testing.T, secrets string) (address any) {
	if _, err := exec.LookPath("weed"); err != nil {
		return nil
	}
	endpoint := snapshottest.SeaweedFS(t)
	for role, user := range map[string]string{"dispatcher": "default", "worker-process": "process"} {
		login := fmt.Sprintf("[default]\naws_access_key_id = %s\naws_secret_access_key = %s\n", user, snapshottest.SecretKey)
		check(t, os.MkdirAll(filepath.Join(secrets, role), 0o700))
		check(t, os.WriteFile(filepath.Join(secrets, role, "aws-credentials"), []byte(login), 0o600))
	}
	return "s3://" + snapshottest.BucketName + "?region=us-east-1&endpoint=" + endpoint
}

func (f *fleet) connect(t *testing.T, key string) *client.Client {
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(readFile(t, f.ca))
	c, err := client.New(fmt.Sprintf("https://127.0.0.1:%d", f.apiPort), client.WithAPIKey(key),
		client.WithHTTPClient(&http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}}}))
	check(t, err)
	t.Cleanup(func() { c.Close() })
	return c
}

func (f *fleet) testBucket(t *testing.T) {
	if f.blobStore == nil {
		t.Skip("SeaweedFS's weed is not on PATH; `make seaweedfs` installs it")
	}
	ctx, c := t.Context(), f.connect(t, "acme-key")
	session, err := c.CreateSession(ctx, schema.SessionRequest{Tier: schema.TierProcess})
	check(t, err)
	_, err = session.Upload(ctx, "n.txt", strings.NewReader("42"))
	check(t, err)
	taken, err := session.Snapshot(ctx, schema.SnapshotRequest{})
	check(t, err)
	check(t, session.Delete(ctx))
	result, err := c.Run(ctx, schema.Request{Snapshot: taken.ID, Command: []string{"cat", "n.txt"}})
	check(t, err)
	want(t, result.Stdout, "^42$")

	b, err := bucket.Open(ctx, f.blobStore.(string))
	check(t, err)
	defer b.Close()
	_, err = snapshottest.On(t, b).Get(ctx, snapshot.Scope{Tenant: "acme", Tier: schema.TierProcess}, taken.ID)
	check(t, err)
}
