package report

import (
	"fmt"
	"math"
	"strconv"
	"strings"
)

// The plotted area, in the units of the picture in page.html.
const plotLeft, plotRight, plotTop, plotBottom = 56.0, 872.0, 12.0, 212.0

type point struct{ x, y float64 }

type series struct {
	name, class string
	points      []point
}

// plot is a line chart, laid out for the page's template.
type plot struct {
	Title, XLabel  string
	XTicks, YTicks []tick
	Lines          []line
}

type tick struct {
	At    float64
	Label string
}

type line struct{ Name, Class, Points string }

// axis maps values to the range from 0 to 1.
type axis struct {
	place func(float64) float64
	ticks []tick
}

func newPlot(title, xLabel string, x, y axis, all []series) plot {
	across := func(v float64) float64 { return math.Round(10*(plotLeft+x.place(v)*(plotRight-plotLeft))) / 10 }
	up := func(v float64) float64 { return math.Round(10*(plotBottom-y.place(v)*(plotBottom-plotTop))) / 10 }
	p := plot{Title: title, XLabel: xLabel}
	for _, t := range x.ticks {
		p.XTicks = append(p.XTicks, tick{across(t.At), t.Label})
	}
	for _, t := range y.ticks {
		p.YTicks = append(p.YTicks, tick{up(t.At), t.Label})
	}
	for _, s := range all {
		var points strings.Builder
		for _, at := range s.points {
			fmt.Fprintf(&points, "%g,%g ", across(at.x), up(at.y))
		}
		p.Lines = append(p.Lines, line{s.name, s.class, points.String()})
	}
	return p
}

// linearAxis runs from zero to top, or with roomy to the next tick above it.
func linearAxis(top float64, roomy bool) axis {
	if top <= 0 {
		top = 1
	}
	step := roundUp(top / 7)
	if roomy {
		top = step * (math.Floor(top/step) + 1)
	}
	a := axis{place: func(v float64) float64 { return v / top }}
	for n := 0.0; n*step <= top*1.0001; n++ {
		a.ticks = append(a.ticks, tickAt(n*step))
	}
	return a
}

// timeAxis is logarithmic, since tiers and tails lie orders of magnitude apart.
func timeAxis(all []series) axis {
	low, high := extent(all)
	low, high = max(low, 0.001), roundUp(high*1.01)
	bottom := roundUp(low / 2.5)
	high = max(high, roundUp(bottom*1.01))
	span := math.Log10(high / bottom)
	a := axis{place: func(v float64) float64 { return math.Log10(max(v, bottom)/bottom) / span }}
	for v := bottom; v <= high*1.0001; v = roundUp(v * 1.01) {
		if t := tickAt(v); span <= 3 || strings.Contains(t.Label, "1") {
			a.ticks = append(a.ticks, t)
		}
	}
	return a
}

func extent(all []series) (low, high float64) {
	low = math.Inf(1)
	for _, s := range all {
		for _, p := range s.points {
			low, high = min(low, p.y), max(high, p.y)
		}
	}
	return low, high
}

// roundUp returns the first of 1, 2, 5, 10, 20 and so on that reaches x.
func roundUp(x float64) float64 {
	decade := math.Pow(10, math.Floor(math.Log10(x)))
	for _, factor := range []float64{1, 2, 5} {
		if factor*decade >= x {
			return factor * decade
		}
	}
	return 10 * decade
}

func tickAt(v float64) tick {
	return tick{v, strconv.FormatFloat(math.Round(v*1e6)/1e6, 'f', -1, 64)}
}
