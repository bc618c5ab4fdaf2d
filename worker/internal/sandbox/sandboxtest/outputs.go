package sandboxtest

import (
	"encoding/base64"
	"fmt"
	"image/png"
	"strings"
	"testing"

	"github.com/sandfleet/sandfleet/schema"
	"github.com/sandfleet/sandfleet/worker/internal/engine"
)

func (r rig) outputs(t *testing.T) {
	t.Run("ShownPlotsKeepTheirPlace", func(t *testing.T) {
		var order string
		result := r.runJob(t.Context(), t, engine.Job{
			Request: python(`
import matplotlib; matplotlib.use("Agg")
import matplotlib.pyplot as plt
plt.rcParams["figure.figsize"] = 2, 1
print("a", end=""); plt.plot([1, 2]); plt.show(); plt.show()
print(len(plt.gca().lines), end=""); plt.plot([2, 1]); plt.show()
print(len(plt.gca().lines), end=""); plt.figure(); plt.plot([3])`),
			Emit: func(event schema.Event) { order += event.Text + strings.Repeat("#", min(len(event.Output), 1)) },
		})
		check{stdout: "a11", also: pictures(2)}.verify(t, result)
		equal(t, "events", order, "a#1#1")
	})
}

// charted checks that the description of a cell's one figure has each part.
func charted(parts ...string) func(*testing.T, schema.Result) {
	return func(t *testing.T, result schema.Result) {
		t.Helper()
		equal(t, "number of outputs", len(result.Outputs), 1)
		for _, part := range parts {
			if chart := string(result.Outputs[0][schema.ChartType]); !strings.Contains(chart, part) {
				t.Errorf("the chart lacks %s:\n%s", part, chart)
			}
		}
	}
}

func (n notebook) charts(t *testing.T) {
	n.checkAll(t, check{name: "EachKind", request: python(`import datetime
figure, (a, b, c, d, e) = plt.subplots(1, 5, figsize=(3, 1)); figure.suptitle("All")
a.plot([datetime.date(2020, 1, 2), datetime.date(2020, 1, 3)], [1, float("nan")]); a.axhline(1); a.set_ylabel("Mass (kg)")
b.scatter(["p", "q"], [3, 4], label="dots")
c.barh(["r", "s"], [5, 5]); c.set_xlabel("Count")
d.pie([1, 3], labels=["t", "u"])
e.boxplot([1, 2, 3, 4, 50]);`), also: charted(
		`{"type": "superchart", "title": "All"`, `"x_scale": "datetime"`, `"y_unit": "kg"`,
		`[{"label": "Line 0", "points": [["2020-01-02T00:00:00", 1.0], ["2020-01-03T00:00:00", null]]}]`,
		`{"label": "dots", "points": [["p", 3.0], ["q", 4.0]]}`,
		`"y_label": "Count"`, `{"label": "s", "group": "Group 0", "value": 5.0}`, `{"label": "u", "angle": 270.0, "radius": 1}`,
		`{"label": "1", "min": 1.0, "first_quartile": 2.0, "median": 3.0, "third_quartile": 4.0, "max": 4.0, "outliers": [50.0]}`,
	)})
}

func pictures(count int) func(*testing.T, schema.Result) {
	return func(t *testing.T, result schema.Result) {
		t.Helper()
		equal(t, "number of outputs", len(result.Outputs), count)
		for _, output := range result.Outputs {
			_, err := png.Decode(base64.NewDecoder(base64.StdEncoding, strings.NewReader(output.Text("image/png"))))
			must(t, err)
		}
	}
}

func (r rig) cases(t *testing.T) {
	t.Run("EachIsCleanAndHasItsOwnVerdict", func(t *testing.T) {
		result := r.run(t, schema.Request{
			Code: `
import json, os, sys, time
print(os.listdir("/tmp"), sorted(os.listdir()), open("given").read(), hasattr(json, "mark"), sys.argv[1:],
      sum(name.isdigit() and open(f"/proc/{name}/comm").read() == "sleep\n" for name in os.listdir("/proc")))
json.mark = open("given", "w").write("changed")
os.makedirs("/tmp/a/b"); os.chmod("/tmp/a", 0); os.system("setsid sleep 9999 >/dev/null 2>&1 &")
exec(input())`,
			Files: []schema.InputFile{{Path: "given", Text: "same"}}, Args: []string{"x"},
			Limits: schema.Limits{TimeoutMS: 3000, MemoryMB: 48},
			Cases: []schema.Case{
				{Stdin: "pass"}, {Stdin: "1/0"}, {Stdin: "b = b'x' * (96 << 20); time.sleep(9999)"},
				{Stdin: "time.sleep(9999)"}, {Stdin: "pass", Args: []string{"y"}},
			},
		})
		equal(t, "status", result.Status, schema.StatusError)
		var statuses []schema.Status
		for i, c := range result.Cases {
			statuses = append(statuses, c.Status)
			equal(t, "stdout", c.Stdout, fmt.Sprintf("[] ['given', 'main.py'] same False ['%c'] 0\n", "xxxxy"[i]))
		}
		equal(t, "statuses", fmt.Sprint(statuses), "[ok error memory_limit timeout ok]")
	})
}
