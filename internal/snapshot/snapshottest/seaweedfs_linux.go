package snapshottest

import (
	"context"
	"encoding/json"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/service/s3"

	"github.com/sandfleet/sandfleet/schema"
)

const (
	// BucketName is the bucket that SeaweedFS makes.
	BucketName = "snapshots"
	// SecretKey is every user's. A user's access key is the name of its profile.
	SecretKey = "not-a-secret"
)

// SeaweedFS starts a real S3 server on loopback and returns its URL, or skips the
// test if weed is not on PATH. It calls DummyAWS, whose default profile may do
// anything there. The profile named after a tier may use only its folder.
func SeaweedFS(t *testing.T) (endpoint string) {
	weed, err := exec.LookPath("weed")
	if err != nil {
		t.Skip("SeaweedFS's weed is not on PATH; `make seaweedfs` installs it")
	}
	DummyAWS(t)
	dir := t.TempDir()
	check(t, os.WriteFile(filepath.Join(dir, "s3.json"), identities(t), 0o600))
	args := []string{
		"-logtostderr", "server", "-dir=.", "-ip=127.0.0.1", "-master.telemetry=false", "-master.peers=none", "-master.volumeSizeLimitMB=256",
		"-volume.max=32", "-volume.minFreeSpace=64MiB", "-s3", "-s3.config=s3.json", "-s3.port.iceberg=0", "-filer.localSocket=filer.sock", "-s3.localSocket=s3.sock",
	}
	ports := freePorts(t, 8)
	for i, part := range []string{"s3", "master", "volume", "filer"} {
		args = append(args, fmt.Sprintf("-%s.port=%d", part, ports[2*i]), fmt.Sprintf("-%s.port.grpc=%d", part, ports[2*i+1]))
		t.Cleanup(func() { os.Remove(fmt.Sprintf("/tmp/seaweedfs-%s-grpc-%d.sock", part, ports[2*i+1])) }) // No flag moves it.
	}
	var log strings.Builder
	server := exec.Command(weed, args...)
	server.Dir, server.Env, server.Stdout, server.Stderr = dir, []string{"HOME=" + dir}, &log, &log
	server.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	check(t, server.Start())
	running, ended := context.WithCancel(context.Background())
	go func() { _ = server.Wait(); ended() }()
	stop := func() { _ = server.Process.Kill(); <-running.Done() }
	t.Cleanup(stop)

	endpoint = fmt.Sprintf("http://127.0.0.1:%d", ports[0])
	if err := prepare(running, endpoint); err != nil {
		stop()
		t.Fatalf("SeaweedFS did not start: %v\n%s", err, log.String())
	}
	return endpoint
}

// DummyAWS gives the test's process made-up credentials in place of any real
// ones, and keeps the SDK from asking the metadata service.
func DummyAWS(t *testing.T) {
	for _, entry := range os.Environ() {
		if name, _, _ := strings.Cut(entry, "="); strings.HasPrefix(name, "AWS_") {
			t.Setenv(name, "")
		}
	}
	var profiles []byte
	for _, name := range append(schema.Tiers(), "default") {
		profiles = fmt.Appendf(profiles, "[%s]\naws_access_key_id = %[1]s\naws_secret_access_key = %s\n", name, SecretKey)
	}
	file := filepath.Join(t.TempDir(), "credentials")
	check(t, os.WriteFile(file, profiles, 0o600))
	t.Setenv("AWS_SHARED_CREDENTIALS_FILE", file)
	t.Setenv("AWS_CONFIG_FILE", os.DevNull)
	t.Setenv("AWS_EC2_METADATA_DISABLED", "true")
}

func identities(t *testing.T) []byte {
	type object = map[string]any
	user := func(name any, actions ...string) object {
		return object{"name": name, "actions": actions, "credentials": []object{{"accessKey": name, "secretKey": SecretKey}}}
	}
	users := []object{user("default", "Admin", "Read", "Write", "List")}
	for _, tier := range schema.Tiers() {
		own := fmt.Sprintf(":%s/%s/*", BucketName, tier)
		users = append(users, user(tier, "Read"+own, "Write"+own, "List"+own))
	}
	config, err := json.Marshal(object{"identities": users})
	check(t, err)
	return config
}

func freePorts(t *testing.T, n int) (ports []int) {
	for range n {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		check(t, err)
		defer listener.Close()
		ports = append(ports, listener.Addr().(*net.TCPAddr).Port)
	}
	return ports
}

// prepare makes the bucket and waits until it takes a write, which a new server puts off for 15 s.
func prepare(ctx context.Context, endpoint string) error {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	client := s3.New(s3.Options{
		BaseEndpoint: &endpoint, UsePathStyle: true, Region: "us-east-1", RetryMaxAttempts: 1,
		Credentials: credentials.NewStaticCredentialsProvider("default", SecretKey, ""),
	})
	err := retry(ctx, func() error {
		_, err := client.CreateBucket(ctx, &s3.CreateBucketInput{Bucket: aws.String(BucketName)})
		return err
	})
	if err != nil {
		return err
	}
	return retry(ctx, func() error {
		_, err := client.PutObject(ctx, &s3.PutObjectInput{Bucket: aws.String(BucketName), Key: aws.String("ready"), Body: strings.NewReader("yes")})
		return err
	})
}

func retry(ctx context.Context, step func() error) error {
	for {
		err := step()
		if err == nil {
			return nil
		}
		select {
		case <-time.After(50 * time.Millisecond):
		case <-ctx.Done():
			return err
		}
	}
}
