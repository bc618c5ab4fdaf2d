package sandboxtest

import (
	"crypto/rand"
	"fmt"
	"testing"
	"time"

	"github.com/sandfleet/sandfleet/schema"
	"github.com/sandfleet/sandfleet/worker/internal/engine"
)

// FirstJob times the first job on an image that adds a 10 MiB layer to a cached base, from the layer's tar to the result.
func FirstJob(b *testing.B, s Subject) {
	base, h := baseLayer(b), newHost(b, s, 0)
	kept, err := h.cache.Get(b.Context(), remote(base))
	must(b, err)
	defer kept.Release()
	for _, trusted := range []bool{false, true} {
		for _, req := range []schema.Request{{Command: []string{"cat", "/app/task"}}, python("print(open('/app/task').read(), end='')")} {
			b.Run(fmt.Sprintf("trusted=%t/python=%t", trusted, req.Code != ""), func(b *testing.B) {
				var loading time.Duration
				for b.Loop() {
					b.StopTimer()
					task, noise := rand.Text(), make([]byte, 10<<20)
					rand.Read(noise)
					added := packLayer(b, map[string][]byte{"/app/task": []byte(task), "/app/noise": noise}, nil)
					b.StartTimer()
					began := time.Now()
					r, unload := h.load(b, trusted, base, added)
					loading += time.Since(began)
					result, err := r.engine.Run(b.Context(), engine.Job{Request: req})
					b.StopTimer()
					if err != nil || result.Stdout != task {
						b.Fatalf("got %q, %v", result.Stdout+result.Stderr, err)
					}
					unload()
					b.StartTimer()
				}
				b.ReportMetric(loading.Seconds()*1000/float64(b.N), "load-ms")
			})
		}
	}
}
