//go:build deploy && linux

package test

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/sandfleet/sandfleet/e2e/fleettest"
)

// tenantPassword has what a shell, a URL or NATS's configuration could misread.
const tenantPassword = `1k$a&b "c" \d@e#`

func tenant(name string) string {
	return fmt.Sprintf("tenant %q { api_key_sha256 = [%q] }\n", name, fleettest.KeyHash(name+"-key"))
}

type fleet struct {
	hosts             map[string]*host
	ca                string
	apiPort, natsPort int
	blobStore         any
	// archives has the artifact of each version of the image "own".
	archives []object
}

// TestRenderedFleet takes every host from its user data to where systemd would
// start it, then starts three NATS servers, a dispatcher and a worker. It does
// not run the install and harden scripts, which would change this machine.
func TestRenderedFleet(t *testing.T) {
	f := prepare(t)
	dispatcher := f.hosts["dispatcher"].start("sandfleet-dispatcher")
	t.Run("a dispatcher with no NATS", f.testUnreadyDispatcher)
	for _, name := range []string{"nats-1", "nats-2", "nats-3"} {
		f.hosts[name].start("sandfleet-nats")
	}
	t.Run("images before any worker", f.testImagesWait)
	f.hosts["worker-process"].start("sandfleet-worker")

	f.awaitJob(t, "acme-key")
	t.Run("images", f.testImages)
	t.Run("a tenant over NATS", f.testNATS)
	t.Run("snapshots in a bucket", f.testBucket)
	t.Run("a session's port", f.testPort)
	t.Run("load report", f.testLoadReport)
	t.Run("hooks", f.testHooks)
	t.Run("a failed install", f.testFailedInstall)
	t.Run("policy change", func(t *testing.T) { f.testPolicyChange(t, dispatcher) })
	t.Run("wrong checksum", f.testWrongChecksum)
}

func prepare(t *testing.T) *fleet {
	dir := t.TempDir()
	secrets, filesCA := filepath.Join(dir, "secrets"), filepath.Join(dir, "files.pem")
	blobStore, ports := startBucket(t, secrets), freePorts(t, 7)
	f := &fleet{hosts: map[string]*host{}, ca: secrets + "/ca.pem", apiPort: ports[6], natsPort: ports[0], blobStore: blobStore}
	check(t, os.MkdirAll(secrets+"/nats", 0o700))
	check(t, os.WriteFile(secrets+"/nats/password-tenant-acme", []byte(tenantPassword), 0o600))
	command(t, "../make-secrets", secrets, "*.sandfleet.internal", "*."+portDomain)

	artifacts, serve := serveArtifacts(t, filesCA)
	f.archives = []object{serve("one.tar", imageArchive(t, "one")), serve("two.tar", imageArchive(t, "two"))}
	artifacts["images"] = object{"own": f.archives[0]}
	own := object{"images": []string{"own"}}
	var servers []object
	for i := range 3 {
		servers = append(servers, object{"host": "127.0.0.1", "client_port": ports[i], "cluster_port": ports[3+i]})
	}
	for name, userData := range render(t, object{
		"nats_servers": servers, "bind_address": "127.0.0.1", "dispatcher_port": f.apiPort, "drain_seconds": 5,
		"workers":         object{"process": object{"images": []string{"host", "own"}, "slots": 2, "disk_gb": 10}, "container": own, "microvm": own},
		"artifacts":       artifacts,
		"blob_store":      f.blobStore,
		"port_domain":     portDomain,
		"policy":          tenant("acme") + tenant("acme-2"),
		"secrets_command": `cat "` + secrets + `/$ROLE.json"`,
		"extras":          object{"dispatcher": object{"files": awsFiles(t)}, "worker-process": object{"files": awsFiles(t)}},
	}) {
		h := newHost(t, filepath.Join(dir, name), "CURL_CA_BUNDLE="+filesCA, "AWS_EC2_METADATA_DISABLED=true")
		h.boot(userData)
		h.run("download")
		h.run("refresh")
		h.verifyUnits()
		f.hosts[name] = h
	}
	want(t, f.hosts["worker-microvm"].read("usr/bin/firecracker"), "echo firecracker")
	return f
}

func want(t *testing.T, got, pattern string) {
	t.Helper()
	if !regexp.MustCompile("(?s)" + pattern).MatchString(got) {
		t.Errorf("got %q, want a match of %q", got, pattern)
	}
}

// awaitJob tries until the fleet has formed, or has reloaded.
func (f *fleet) awaitJob(t *testing.T, key string) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	defer cancel()
	var last string
	for ; ctx.Err() == nil; time.Sleep(200 * time.Millisecond) {
		cmd := exec.CommandContext(ctx, f.hosts["dispatcher"].path("usr/bin/sandfleet"), "run", "--tier", "process", "-c", "print(6 * 7)")
		cmd.Env = []string{fmt.Sprintf("SANDFLEET_URL=https://127.0.0.1:%d", f.apiPort), "SANDFLEET_API_KEY=" + key, "SSL_CERT_FILE=" + f.ca}
		out, err := cmd.CombinedOutput()
		if err == nil && string(out) == "42\n" {
			return
		}
		if ctx.Err() == nil {
			last = fmt.Sprint(string(out), err)
		}
	}
	t.Fatalf("no job passed through: %s", last)
}

func (f *fleet) testNATS(t *testing.T) {
	connect := func(user, password string) (*nats.Conn, error) {
		return nats.Connect(fmt.Sprintf("tls://127.0.0.1:%d", f.natsPort), nats.RootCAs(f.ca), nats.Timeout(time.Minute),
			nats.UserInfo(user, password), nats.CustomInboxPrefix("_INBOX_"+user))
	}
	nc, err := connect("acme", tenantPassword)
	check(t, err)
	defer nc.Close()
	reply, err := nc.Request("sandfleet.api.acme.exec", []byte(`{"tier": "process", "code": "print(6 * 7)"}`), time.Minute)
	check(t, err)
	want(t, string(reply.Data), `"stdout": ?"42\\n"`)

	for _, login := range [][2]string{{"", ""}, {"acme-2", ""}, {"acme-2", tenantPassword}, {"dispatcher", tenantPassword}} {
		other, err := connect(login[0], login[1])
		other.Close()
		want(t, fmt.Sprint(err), "(?i)authorization violation")
	}
}

func (f *fleet) testLoadReport(t *testing.T) {
	h := f.hosts["dispatcher"]
	h.run("report-load", "FLEET=test", fmt.Sprint("PORT=", f.apiPort))
	want(t, h.read("calls"), `aws cloudwatch put-metric-data --namespace Sandfleet.*"Value": "process".*"Backlog".*"Load",\s+"Unit": "Percent",\s+"Value": \d`)
}

func (f *fleet) testPolicyChange(t *testing.T, dispatcher *os.Process) {
	h := f.hosts["dispatcher"]
	before := h.read("run/sandfleet-host/policy.hcl")
	h.write("calls", "")
	h.run("refresh")
	h.write("etc/sandfleet/policy.hcl", `tenant "new" { max_runnng = 1 }`)
	out, _ := h.try("refresh")
	want(t, out, "max_running")
	if h.read("run/sandfleet-host/policy.hcl") != before || h.read("calls") != "" {
		t.Errorf("an unchanged or a bad policy caused %q", h.read("calls"))
	}

	h.write("etc/sandfleet/policy.hcl", tenant("new"))
	h.run("refresh")
	want(t, h.read("calls"), "reload sandfleet-dispatcher.service")
	check(t, dispatcher.Signal(syscall.SIGHUP))
	f.awaitJob(t, "new-key")
}

func (f *fleet) testWrongChecksum(t *testing.T) {
	h := f.hosts["worker-container"]
	lines := strings.Split(strings.TrimSpace(h.read("etc/sandfleet/downloads")), "\n")
	h.write("etc/sandfleet/downloads", strings.Repeat("0", 64)+lines[len(lines)-1][64:]+"\n")
	h.write("usr/bin/runc", "old")
	out, err := h.try("download")
	want(t, out, "/runc has SHA-256")
	if err == nil || h.read("usr/bin/runc") != "old" {
		t.Error("a file with the wrong checksum was installed")
	}
}
