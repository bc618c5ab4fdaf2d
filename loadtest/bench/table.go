package main

import (
	"fmt"
	"strings"
	"text/tabwriter"

	"github.com/sandfleet/sandfleet/loadtest/internal/report"
)

// target is a bound on a ratio or a figure. The zero target is none.
type target struct {
	text  string
	holds func(float64) bool
}

func atMost(bound float64) target {
	return target{fmt.Sprintf("<= %g", bound), func(x float64) bool { return x <= bound }}
}

func below(bound float64) target {
	return target{fmt.Sprintf("< %g", bound), func(x float64) bool { return x < bound }}
}

func atLeast(bound float64) target {
	return target{fmt.Sprintf(">= %g", bound), func(x float64) bool { return x >= bound }}
}

// table collects the results of all measures.
type table struct {
	// shortened is set when measures are too short to judge a target.
	shortened bool
	rows      [][]string
	misses    int
}

// compare adds a figure whose target bounds its ratio to a baseline.
func (t *table) compare(what, unit string, figure float64, baselineName string, baseline float64, want target) {
	ratio := figure / baseline
	t.rows = append(t.rows, []string{
		what, amount(figure, unit), amount(baseline, unit) + " " + baselineName, report.Number(ratio), want.text, t.judge(want, ratio),
	})
}

// state adds a figure whose target bounds the figure itself.
func (t *table) state(what, unit string, figure float64, want target) {
	t.rows = append(t.rows, []string{what, amount(figure, unit), "", "", want.text, t.judge(want, figure)})
}

func (t *table) skipped(measure, reason string) {
	t.rows = append(t.rows, []string{measure + ": " + reason, "", "", "", "", "skipped"})
}

func (t *table) failed(measure string) {
	t.rows = append(t.rows, []string{measure, "", "", "", "", "FAILED"})
}

func (t *table) judge(want target, value float64) string {
	switch {
	case want.holds == nil:
		return ""
	case t.shortened:
		return "not judged"
	case want.holds(value):
		return "held"
	}
	t.misses++
	return "MISSED"
}

func (t *table) missed() error {
	if t.misses > 0 {
		return fmt.Errorf("targets missed: %d", t.misses)
	}
	return nil
}

func (t *table) String() string {
	var out strings.Builder
	columns := tabwriter.NewWriter(&out, 0, 0, 2, ' ', 0)
	fmt.Fprintln(columns, "Measure\tFigure\tBaseline\tRatio\tTarget\tOutcome")
	for _, row := range t.rows {
		fmt.Fprintln(columns, strings.Join(row, "\t"))
	}
	columns.Flush()
	return out.String()
}

func amount(x float64, unit string) string { return report.Number(x) + " " + unit }
