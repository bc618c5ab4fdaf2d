package main

import (
	"math"
	"strings"
	"testing"
)

func TestTableJudgesEachRatio(t *testing.T) {
	for _, c := range []struct {
		figure    float64
		want      target
		shortened bool
		row       string
	}{
		{5, atMost(0.25), false, "print 5.00 ms 20.0 ms bare 0.250 <= 0.25 held"},
		{5.1, atMost(0.25), false, "print 5.10 ms 20.0 ms bare 0.255 <= 0.25 MISSED"},
		{29, atLeast(1.5), false, "print 29.0 ms 20.0 ms bare 1.45 >= 1.5 MISSED"},
		{math.NaN(), atMost(1), false, "print NaN ms 20.0 ms bare NaN <= 1 MISSED"},
		{5, atMost(0.25), true, "print 5.00 ms 20.0 ms bare 0.250 <= 0.25 not judged"},
		{5, target{}, false, "print 5.00 ms 20.0 ms bare 0.250"},
	} {
		results := table{shortened: c.shortened}
		results.compare("print", "ms", c.figure, "bare", 20, c.want)
		_, row, _ := strings.Cut(results.String(), "\n")
		if row = strings.Join(strings.Fields(row), " "); row != c.row || (results.missed() != nil) != strings.Contains(row, "MISSED") {
			t.Errorf("got %q and %v, want %q", row, results.missed(), c.row)
		}
	}
}
