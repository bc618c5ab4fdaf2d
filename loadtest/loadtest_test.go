package loadtest_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/sandfleet/sandfleet/loadtest"
	"github.com/sandfleet/sandfleet/loadtest/internal/report"
	"github.com/sandfleet/sandfleet/schema"
)

func corpusFile(t *testing.T, name, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func runForJSON(ctx context.Context, t *testing.T, o loadtest.Options) (r report.Report, err error) {
	t.Helper()
	var stdout strings.Builder
	o.JSON = true
	err = loadtest.Run(ctx, o, &stdout, io.Discard)
	if bad := json.Unmarshal([]byte(stdout.String()), &r); bad != nil {
		t.Fatalf("no report (%v) after %v", bad, err)
	}
	return r, err
}

// faultyFleet misbehaves as each job's code tells it to, which a real one will not do on demand.
func faultyFleet(t *testing.T, onHang func()) string {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var request schema.Request
		body, _ := io.ReadAll(r.Body)
		_ = json.Unmarshal(body, &request)
		switch request.Code {
		case "drop":
			panic(http.ErrAbortHandler)
		case "hang":
			onHang()
			<-r.Context().Done()
		case "full":
			w.WriteHeader(http.StatusTooManyRequests)
			fmt.Fprint(w, `{"error": {"code": "queue_full", "message": "full"}}`)
		default:
			fmt.Fprintf(w, `{"status": %q, "tier": "process", "timing": {"run_ms": 1}}`, request.Code)
		}
	}))
	t.Cleanup(server.Close)
	return server.URL
}

func corpusOfCodes(t *testing.T, codes ...string) []string {
	var lines strings.Builder
	for _, code := range codes {
		fmt.Fprintf(&lines, `{"name": %q, "request": {"code": %[1]q}, "expect": {"status": "ok"}}`+"\n", code)
	}
	return []string{corpusFile(t, "codes.jsonl", lines.String())}
}

func TestFailuresAreCountedApartAndFailTheRun(t *testing.T) {
	o := loadtest.Options{URL: faultyFleet(t, nil), Corpora: corpusOfCodes(t, "ok", "error", "lost", "drop", "full", "full", "full")}
	r, err := runForJSON(t.Context(), t, o)
	if want := (report.Counts{Jobs: 7, Correct: 1, Wrong: 1, Lost: 2, Refused: 3}); r.Counts != want || !errors.Is(err, loadtest.ErrMissed) {
		t.Errorf("%v, %v", r.Counts, err)
	}
	o.MaxWrong, o.MaxLost, o.MaxRefused = "1", "2", "50%"
	if r, err := runForJSON(t.Context(), t, o); err != nil || !r.Passed {
		t.Errorf("within its allowances: %+v, %v", r.Thresholds, err)
	}
}

func TestInterruptedRunStillReports(t *testing.T) {
	ctx, interrupt := context.WithCancel(t.Context())
	defer interrupt()
	r, err := runForJSON(ctx, t, loadtest.Options{URL: faultyFleet(t, interrupt), Corpora: corpusOfCodes(t, "ok", "hang"), Concurrency: 1})
	if !errors.Is(err, context.Canceled) || !r.Interrupted || r.Passed || r.Counts != (report.Counts{Jobs: 1, Correct: 1}) {
		t.Errorf("%v, %s, %v", r.Counts, r.Verdict(), err)
	}
}

func TestReportsHoldNoCredentials(t *testing.T) {
	var text strings.Builder
	page := filepath.Join(t.TempDir(), "report.html")
	url := strings.Replace(faultyFleet(t, nil), "//", "//me:hunter2@", 1)
	err := loadtest.Run(t.Context(), loadtest.Options{URL: url, Corpora: corpusOfCodes(t, "drop"), HTML: page}, &text, &text)
	html, _ := os.ReadFile(page)
	if !errors.Is(err, loadtest.ErrMissed) || len(html) == 0 || strings.Contains(text.String()+string(html), "hunter2") {
		t.Errorf("%v after\n%s", err, text.String())
	}
}

func TestBadOptionsAreRefusedBeforeAnyLoad(t *testing.T) {
	gone := httptest.NewServer(nil)
	gone.Close()
	for want, o := range map[string]loadtest.Options{
		"--rate must be":           {Rate: math.NaN()},
		"--concurrency must be":    {Concurrency: -1},
		"--burst-every needs":      {BurstEvery: time.Second},
		"--poisson":                {Poisson: true},
		`--tier: "vm" is unknown`:  {Tiers: []string{"vm"}},
		`--workload: "x" is`:       {Workloads: []string{"x"}},
		`--max-lost: "1.5"`:        {MaxLost: "1.5"},
		"such as p99=50ms":         {MaxLatency: []string{"p99=50"}},
		"no such file":             {Corpora: []string{filepath.Join(t.TempDir(), "absent.jsonl")}},
		"--html":                   {URL: faultyFleet(t, nil), HTML: t.TempDir()},
		"cannot use the fleet at ": {},
	} {
		if o.URL == "" {
			o.URL = gone.URL
		}
		if err := loadtest.Run(t.Context(), o, io.Discard, io.Discard); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
