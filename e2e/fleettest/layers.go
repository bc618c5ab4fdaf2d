package fleettest

import (
	"archive/tar"
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"runtime"
	"slices"
	"testing"

	"github.com/sandfleet/sandfleet/client"
	"github.com/sandfleet/sandfleet/internal/hosttest"
	"github.com/sandfleet/sandfleet/schema"
)

// Layer returns a tar of files, by path, that anyone may read and run.
func Layer(t testing.TB, files map[string]string) []byte {
	t.Helper()
	var layer bytes.Buffer
	w := tar.NewWriter(&layer)
	for _, name := range slices.Sorted(maps.Keys(files)) {
		err := w.WriteHeader(&tar.Header{Name: name, Mode: 0o755, Size: int64(len(files[name]))})
		if err == nil {
			_, err = w.Write([]byte(files[name]))
		}
		if err != nil {
			t.Fatal(err)
		}
	}
	if err := w.Close(); err != nil {
		t.Fatal(err)
	}
	return layer.Bytes()
}

// BusyboxLayer has the host's static /bin/busybox, and nothing else.
func BusyboxLayer(t testing.TB) []byte {
	t.Helper()
	program, err := os.ReadFile("/bin/busybox")
	hosttest.Need(t, err)
	return Layer(t, map[string]string{"bin/busybox": string(program)})
}

// Digest returns that of a layer.
func Digest(layer []byte) string { return fmt.Sprintf("sha256:%x", sha256.Sum256(layer)) }

// PushLayers makes an image of layers, lowest first, under a name and perhaps on a tier.
func PushLayers(t testing.TB, c *client.Client, req schema.ImageRequest, layers ...[]byte) (schema.Image, error) {
	t.Helper()
	var diffIDs []string
	for _, layer := range layers {
		stored, err := c.PutLayer(t.Context(), req.Tier, Digest(layer), bytes.NewReader(layer))
		if err != nil {
			return schema.Image{}, err
		}
		diffIDs = append(diffIDs, stored.Digest)
	}
	var err error
	req.Config, err = json.Marshal(map[string]any{"os": "linux", "architecture": runtime.GOARCH, "rootfs": map[string]any{"type": "layers", "diff_ids": diffIDs}})
	if err != nil {
		return schema.Image{}, err
	}
	return c.CreateImage(t.Context(), req)
}
