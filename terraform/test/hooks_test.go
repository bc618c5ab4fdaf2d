//go:build deploy && linux

package test

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"strings"
	"sync/atomic"
	"testing"
	"time"
)

// hooks runs a host's lifecycle script from launch to termination, and returns what that called.
// It plays the metadata service on loopback.
func (f *fleet) hooks(t *testing.T, h *host) string {
	var polls atomic.Int32
	metadata := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case r.Method == http.MethodPut && r.URL.Path == "/latest/api/token":
			_, _ = io.WriteString(w, "token")
		case r.Header.Get("X-aws-ec2-metadata-token") != "token":
			t.Errorf("%s came without a token", r.URL)
			_, _ = io.WriteString(w, "Terminated")
		case r.URL.Path == "/latest/meta-data/instance-id":
			_, _ = io.WriteString(w, "i-1")
		case polls.Add(1) < 4:
			_, _ = io.WriteString(w, "InService")
		default:
			_, _ = io.WriteString(w, "Terminated")
		}
	}))
	defer metadata.Close()
	h.write("calls", "")
	check(t, os.MkdirAll(h.path("var/lib/sandfleet"), 0o755))
	check(t, os.RemoveAll(h.path("var/lib/sandfleet/launched")))
	h.run("lifecycle", "GROUP=g", "POLL_SECONDS=0", fmt.Sprint("PORT=", f.apiPort), "AWS_EC2_METADATA_SERVICE_ENDPOINT="+metadata.URL)
	return h.read("calls")
}

const launchHook = "--lifecycle-hook-name launch"

func (f *fleet) testUnreadyDispatcher(t *testing.T) {
	h := f.hosts["dispatcher"]
	await(t, "the dispatcher listens", func() bool { return strings.Contains(h.read("log"), "HTTP API:") })
	if calls := f.hooks(t, h); strings.Contains(calls, launchHook) {
		t.Errorf("it passed for launched:\n%s", calls)
	}
}

func (f *fleet) testHooks(t *testing.T) {
	worker := f.hosts["worker-process"]
	await(t, "the worker has told systemd", func() bool { return worker.read("status") != "" })
	for kind, h := range map[string]*host{"dispatcher": f.hosts["dispatcher"], "worker": worker} {
		var calls string
		await(t, kind+" has launched", func() bool { calls = f.hooks(t, h); return strings.Contains(calls, launchHook) })
		want(t, calls, `i-1 `+launchHook+` [^\n]*\nsystemctl stop sandfleet-`+kind+`.service\naws [^\n]*--lifecycle-hook-name drain`)
	}
	worker.write("status", "")
	if calls := f.hooks(t, worker); strings.Contains(calls, launchHook) {
		t.Errorf("a worker that has not joined passed for launched:\n%s", calls)
	}
}

// testFailedInstall runs cloud-init's command, with an install that works the third time.
func (f *fleet) testFailedInstall(t *testing.T) {
	h := f.hosts["nats-1"]
	h.write("tries", "")
	h.write("usr/lib/sandfleet/install", "#!/bin/sh\nprintf x >>"+h.path("tries")+"\ngrep -q xxx "+h.path("tries")+"\n")
	h.write("usr/bin/sleep", "#!/bin/sh\n")
	cmd := exec.CommandContext(t.Context(), h.firstBoot[0], h.firstBoot[1:]...)
	cmd.Env = h.env
	if out, err := cmd.CombinedOutput(); err != nil || h.read("tries") != "xxx" {
		t.Errorf("it tried %d times, and ended with %v: %s", len(h.read("tries")), err, out)
	}
}

func await(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for limit := time.Now().Add(2 * time.Minute); !holds(); time.Sleep(50 * time.Millisecond) {
		if time.Now().After(limit) {
			t.Fatal("never saw that " + what)
		}
	}
}
