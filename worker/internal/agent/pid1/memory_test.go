package pid1

import (
	"runtime"
	"sync"
	"testing"
)

func TestMemoryIsBoundedAfterAnyNumberOfCollections(t *testing.T) {
	exceeded := make(chan struct{})
	boundMemory(32<<20, sync.OnceFunc(func() { close(exceeded) }))
	var held [][]byte
	for len(held) < 4096 {
		select {
		case <-exceeded:
			if len(held) < 24 {
				t.Errorf("stopped at %d MiB", len(held))
			}
			return
		default:
			held = append(held, make([]byte, 1<<20))
			runtime.GC()
		}
	}
	t.Error("never stopped")
}
