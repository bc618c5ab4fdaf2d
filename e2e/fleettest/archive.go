package fleettest

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"runtime"
	"testing"
)

// Archive returns an image of layers, lowest first, as `docker save` would write it.
func Archive(t testing.TB, layers ...[]byte) []byte {
	t.Helper()
	files := map[string]string{}
	var names, diffIDs []string
	for _, layer := range layers {
		sum := fmt.Sprintf("%x", sha256.Sum256(layer))
		files[sum+".tar"], names, diffIDs = string(layer), append(names, sum+".tar"), append(diffIDs, "sha256:"+sum)
	}
	for name, value := range map[string]any{
		"config.json":   map[string]any{"os": "linux", "architecture": runtime.GOARCH, "rootfs": map[string]any{"type": "layers", "diff_ids": diffIDs}},
		"manifest.json": []any{map[string]any{"Config": "config.json", "Layers": names}},
	} {
		text, err := json.Marshal(value)
		if err != nil {
			t.Fatal(err)
		}
		files[name] = string(text)
	}
	return Layer(t, files)
}
