package process

import (
	"testing"

	"github.com/sandfleet/sandfleet/schema"
	"github.com/sandfleet/sandfleet/worker/internal/engine"
)

// BenchmarkJob profiles the tier without the queue. ns/op includes making and
// destroying the sandbox; run-ms is the part that a warm job waits for.
func BenchmarkJob(b *testing.B) {
	e := start(b, Options{})
	for name, request := range map[string]schema.Request{
		"print":  {Code: "print(1)"},
		"pandas": {Code: "import pandas; print(pandas.Series([1, 2]).sum())"},
		"disk":   {Code: "print(1)", Disk: true},
		"cases":  {Code: "print(input())", Cases: make([]schema.Case, 100)},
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
