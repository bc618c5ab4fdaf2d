package dispatcher

import (
	"testing"

	"github.com/sandfleet/sandfleet/internal/wire"
	"github.com/sandfleet/sandfleet/schema"
)

func TestNoTenantTakesEveryBuild(t *testing.T) {
	var b builds
	var ends []func()
	fill := func(tenant string) (admitted int) {
		for ; admitted <= maxBuilds; admitted++ {
			_, end, err := b.begin(t.Context(), tenant)
			if wire.HasCode(err, schema.CodeQueueFull) {
				break
			}
			ends = append(ends, end)
		}
		return admitted
	}
	if first, second := fill("a"), fill("b"); first != 12 || second != 4 {
		t.Fatalf("it admitted %d and %d", first, second)
	}
	ends[0]()
	if again := fill("a"); again != 1 {
		t.Errorf("after one had ended it admitted %d", again)
	}
}
