package report

import (
	_ "embed"
	"html/template"
	"io"
	"math"
	"slices"
)

//go:embed page.html
var pageSource string

// WriteHTML writes the report as one page that loads nothing and runs no script.
func (r Report) WriteHTML(w io.Writer) error {
	page, err := template.New("page").Funcs(template.FuncMap{"number": Number}).Parse(pageSource)
	if err != nil {
		return err
	}
	plots := []plot{r.throughputPlot()}
	if r.Phases() != nil {
		plots = append(plots, r.latencyPlot(), r.percentilePlot())
	}
	return page.Execute(w, struct {
		Report
		Plots       []plot
		Percentiles []string
	}{r, plots, percentileNames})
}

// over returns one value of each moment, leaving out those that are NaN.
func (r Report) over(name, class string, value func(Moment) float64) series {
	s := series{name: name, class: class}
	for _, m := range r.Timeline {
		if v := value(m); !math.IsNaN(v) {
			s.points = append(s.points, point{m.Second, v})
		}
	}
	if len(s.points) == 1 {
		// A line of no length is drawn as a dot.
		s.points = slices.Repeat(s.points, 2)
	}
	return s
}

func (r Report) throughputPlot() plot {
	all := []series{
		r.over("sent", "faint", func(m Moment) float64 { return m.Sent }),
		r.over("correct", "first", func(m Moment) float64 { return m.Correct }),
	}
	if r.Correct < r.Jobs {
		all = append(all, r.over("wrong, lost or refused", "bad", func(m Moment) float64 { return m.Failed }))
	}
	_, top := extent(all)
	return newPlot("Throughput, jobs a second", "seconds into the run", linearAxis(r.Seconds, false), linearAxis(top, true), all)
}

func (r Report) latencyPlot() plot {
	latency := func(name, class string) series {
		return r.over(name, class, func(m Moment) float64 {
			if m.Latency == (Percentiles{}) {
				return math.NaN()
			}
			return m.Latency.Values()[slices.Index(percentileNames, name)]
		})
	}
	all := []series{latency("p99", "second"), latency("p50", "first")}
	return newPlot("Latency, ms", "seconds into the run at which the job was due", linearAxis(r.Seconds, false), timeAxis(all), all)
}

func (r Report) percentilePlot() plot {
	classes := []string{"first", "second", "third", "faint"}
	var all []series
	for _, tier := range r.Tiers {
		if tier.curve != nil {
			all = append(all, series{tier.Tier, classes[len(all)%len(classes)], tier.curve})
		}
	}
	nines := axis{
		place: func(v float64) float64 { return v / 3 },
		ticks: []tick{{math.Log10(2), "p50"}, {1, "p90"}, {math.Log10(20), "p95"}, {2, "p99"}, {3, "p99.9"}},
	}
	return newPlot("Latency by percentile, ms", "percentile", nines, timeAxis(all), all)
}
