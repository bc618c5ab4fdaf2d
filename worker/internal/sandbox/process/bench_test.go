package process

import (
	"testing"
	"time"

	"github.com/sandfleet/sandfleet/internal/snapshot"
	"github.com/sandfleet/sandfleet/internal/snapshot/snapshottest"
	"github.com/sandfleet/sandfleet/schema"
	"github.com/sandfleet/sandfleet/worker/internal/engine"
)

// BenchmarkJob profiles the tier without the queue. ns/op includes making and
// destroying the sandbox; run-ms is the part that a warm job waits for.
func BenchmarkJob(b *testing.B) {
	e := start(b, Options{})
	for name, request := range map[string]schema.Request{
		"print":    {Code: "print(1)"},
		"pandas":   {Code: "import pandas; print(pandas.Series([1, 2]).sum())"},
		"disk":     {Code: "print(1)", Disk: true},
		"cases":    {Code: "print(input())", Cases: make([]schema.Case, 100)},
		"compiled": {Language: schema.C, Code: "int main() {}", Cases: make([]schema.Case, 1000)},
	} {
		for i := range request.Cases {
			request.Cases[i].Stdin = "line"
		}
		run := func(b *testing.B) float64 {
			result, err := e.Run(b.Context(), engine.Job{Request: request})
			if err != nil || result.Status != schema.StatusOK {
				b.Fatal(result, err)
			}
			return result.Timing.RunMS
		}
		run(b)
		b.Run(name, func(b *testing.B) {
			total := 0.0
			for b.Loop() {
				total += run(b)
			}
			b.ReportMetric(total/float64(b.N), "run-ms")
		})
	}
}

// BenchmarkResumeFiles starts a session from a cached snapshot of files alone, and leaves out its end.
func BenchmarkResumeFiles(b *testing.B) {
	e, store, scope := start(b, Options{}), snapshottest.New(b), snapshot.Scope{Tenant: "tenant", Tier: schema.TierProcess}
	for _, c := range []struct{ name, code string }{
		{"empty", "true"},
		{"50MiB-in-1", "head -c 50M /dev/urandom > data"},
		{"50MiB-in-5120", "head -c 50M /dev/urandom | split -b 10K -a 4"},
	} {
		b.Run(c.name, func(b *testing.B) {
			s, err := e.Open(b.Context(), schema.SessionRequest{}, nil, false)
			check(b, err)
			defer s.Close()
			result, err := s.Exec(b.Context(), schema.Request{Language: schema.Bash, Code: c.code}, nil)
			if err != nil || result.Status != schema.StatusOK {
				b.Fatal(result, err)
			}
			to := store.Begin(scope)
			saved, err := s.Save(b.Context(), to, false)
			check(b, err)
			manifest, _, err := to.Commit(b.Context(), snapshot.Manifest{})
			check(b, err)
			parts, err := store.Get(b.Context(), scope, manifest.ID)
			check(b, err)
			var total time.Duration
			for b.Loop() {
				began := time.Now()
				resumed, _, err := e.Resume(b.Context(), schema.SessionRequest{}, nil, false, engine.Origin{Saved: saved, Parts: parts})
				check(b, err)
				total += time.Since(began)
				resumed.Close()
			}
			b.ReportMetric(float64(total)/float64(b.N), "ns/op")
		})
	}
}
