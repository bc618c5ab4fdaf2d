package rootfs

import (
	"os"
	"runtime"
	"strings"
	"testing"
)

func TestManyNamesForTheUserCostNoMoreThanTheirSize(t *testing.T) {
	tree, names := Tree{Dir: t.TempDir(), KeepOwners: true}, strings.Repeat("a::1000\n", 20_000)
	if err := os.WriteFile(tree.path("passwd"), []byte(names), 0o600); err != nil {
		t.Fatal(err)
	}
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	got, err := tree.withUser("passwd", "", "user")
	runtime.ReadMemStats(&after)
	if used := after.TotalAlloc - before.TotalAlloc; err != nil || got != "user\n"+names || used > 100*uint64(len(names)) {
		t.Errorf("%d bytes gave %d, and took %d: %v", len(names), len(got), used, err)
	}
}
