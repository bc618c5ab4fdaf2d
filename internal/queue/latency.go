package queue

import (
	"maps"
	"math"
	"slices"
)

// Latencies counts executions by how long they took. Each bucket is a fifth wider than the one before.
type Latencies map[int8]int64

const bucketsPerDoubling = 4

// Add counts one.
func (l Latencies) Add(ms float64) {
	l[int8(math.Round(bucketsPerDoubling*math.Log2(min(max(ms, 0.1), 1e9))))]++
}

// Quantile returns the milliseconds within which a part of them ended, or zero if there are none.
func (l Latencies) Quantile(part float64) float64 {
	var total, seen int64
	for _, count := range l {
		total += count
	}
	for _, bucket := range slices.Sorted(maps.Keys(l)) {
		if seen += l[bucket]; seen > 0 && float64(seen) >= part*float64(total) {
			return math.Round(100*math.Exp2(float64(bucket)/bucketsPerDoubling)) / 100
		}
	}
	return 0
}
