//go:build deploy && linux

package test

import (
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/sandfleet/sandfleet/e2e/fleettest"
	"github.com/sandfleet/sandfleet/schema"
)

// imageArchive has busybox and the file /word.
func imageArchive(t *testing.T, word string) []byte {
	return fleettest.Archive(t, fleettest.BusyboxLayer(t), fleettest.Layer(t, map[string]string{"word": word}))
}

// testImagesWait tries as systemd would, until the dispatcher is up and lacks only a worker.
func (f *fleet) testImagesWait(t *testing.T) {
	h := f.hosts["dispatcher"]
	var out string
	for deadline := time.Now().Add(2 * time.Minute); time.Now().Before(deadline); time.Sleep(200 * time.Millisecond) {
		var err error
		if out, err = h.try("publish-images"); err == nil {
			t.Fatalf("it succeeded with no worker: %s", out)
		}
		if strings.Contains(out, "no worker has joined") {
			return
		}
	}
	t.Errorf("it never came to push: %s", out)
}

func (f *fleet) testImages(t *testing.T) {
	h, c := f.hosts["dispatcher"], f.connect(t, "acme-key")
	// publish returns the image, once a tenant's job has run on it.
	publish := func(word string) schema.Image {
		t.Helper()
		if out, err := h.try("publish-images"); err != nil {
			t.Fatalf("%v: %s", err, out)
		}
		result, err := c.Run(t.Context(), schema.Request{Tier: schema.TierProcess, Image: "own", Command: []string{"/bin/busybox", "cat", "/word"}})
		check(t, err)
		want(t, result.Stdout, "^"+word+"$")
		image, err := c.Image(t.Context(), "own")
		check(t, err)
		return image
	}
	state := h.path("var/lib/sandfleet/images")
	set := func(archive object) {
		h.write("etc/sandfleet/images", fmt.Sprintln("own", strings.ToLower(archive["sha256"].(string)), archive["url"]))
	}

	first := publish("one")
	if first.Scope != schema.ScopeFleet || !first.Warm || first.Labels["tier"] != "process" {
		t.Errorf("the image is %+v", first)
	}
	if left, err := os.ReadDir(state + "/own"); err != nil || len(left) != 1 || left[0].IsDir() {
		t.Errorf("the host keeps %v: %v", left, err)
	}

	check(t, os.RemoveAll(state)) // It is now a new host.
	if again := publish("one"); !again.CreatedAt.Equal(first.CreatedAt) {
		t.Error("a new host with the same setting replaced the image")
	}

	var operator struct{ Key string }
	check(t, json.Unmarshal([]byte(h.read("run/sandfleet-host/operator-key.json")), &operator))
	_, err := f.connect(t, operator.Key).CreateImage(t.Context(), schema.ImageRequest{
		Name: "own", Image: "own", Tier: schema.TierProcess, Labels: map[string]string{"setting": first.Labels["setting"], "tier": "weaker"},
	})
	check(t, err)
	if moved := publish("one"); moved.Digest != first.Digest || moved.Labels["tier"] != "process" || !moved.Warm {
		t.Errorf("an image of a weaker tier became %+v", moved)
	}

	check(t, os.Rename(state, state+".old"))
	set(f.archives[1])
	publish("two")

	check(t, os.RemoveAll(state))
	check(t, os.Rename(state+".old", state)) // It is the old host again, which has yet to be replaced.
	set(f.archives[0])
	publish("two")

	key, err := os.Stat(h.path("run/sandfleet-host/operator-key.json"))
	if err != nil || key.Mode() != 0o600 || strings.Contains(f.hosts["worker-process"].read("run/sandfleet-host/policy.hcl"), "operator") {
		t.Errorf("the operator's key is not root's alone on the dispatcher's host: %v", err)
	}
}
