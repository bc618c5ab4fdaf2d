//go:build linux

package worker

import (
	"slices"
	"strings"
	"testing"

	"github.com/sandfleet/sandfleet/internal/queue"
	"github.com/sandfleet/sandfleet/schema"
)

func TestMissingLanguageIsRefusedByName(t *testing.T) {
	t.Parallel()
	r := newRig(t, "")
	r.languages = nil
	w, _ := r.worker(Options{}, queue.Pool{Tier: schema.TierProcess, Image: "bare"})
	refuses := func(c caller) {
		t.Helper()
		for language, name := range map[schema.Language]string{"": `"python"`, schema.Bash: `"bash"`} {
			_, err := c.Submit(t.Context(), schema.Request{Language: language})
			refusal := r.refused(err, schema.CodeInvalidRequest)
			if refusal.Field != "language" || !strings.Contains(refusal.Message, name) || !strings.Contains(refusal.Message, `"bare"`) {
				t.Errorf("got %+v", refusal)
			}
		}
	}
	c := r.as("")
	c.expect(c.submit(schema.Request{Command: []string{"true"}}), schema.StatusOK)
	r.eventually("the languages are on record", func() bool {
		served, err := w.queue.Pools.List(t.Context())
		return err == nil && len(served) == 1 && served[0].Languages.Lacks(schema.Python)
	})
	refuses(c)
	r.must(w.Stop(t.Context()))
	refuses(r.through(r.dispatcher(), "")) // It has never heard the worker.

	r.languages = []schema.Language{schema.Python}
	r.worker(Options{}, queue.Pool{Tier: schema.TierProcess, Image: "bare"})
	c.awaitReports()
	c.expect(c.submit(schema.Request{}), schema.StatusOK)
}

// awaitReports waits until the dispatcher has heard every worker say that it is ready.
func (c caller) awaitReports() {
	c.r.Helper()
	c.r.eventually("the workers have reported", func() bool {
		fleet, err := c.Fleet(c.r.Context())
		return err == nil && len(fleet.Workers) > 0 && !slices.ContainsFunc(fleet.Workers, func(w schema.WorkerStatus) bool { return w.Pools[0].Problem != "" })
	})
}

func TestJobGoesToTheWorkerThatHasItsLanguage(t *testing.T) {
	t.Parallel()
	r := newRig(t, "")
	r.worker(Options{Name: "without"})
	r.languages = []schema.Language{schema.Bash}
	r.worker(Options{Name: "with"})
	c := r.as("")
	c.awaitReports()
	for range 6 {
		if result := c.expect(c.submit(schema.Request{Language: schema.Bash}), schema.StatusOK); result.Worker != "with" || result.Attempt != 1 {
			t.Errorf("got attempt %d on %s", result.Attempt, result.Worker)
		}
	}
}

func TestQueuedJobWhoseLanguageHasGoneIsNotLost(t *testing.T) {
	t.Parallel()
	r, c := idle(t, "", "")
	id := c.submit(schema.Request{})
	r.languages = nil
	_, s := r.worker(Options{})
	if result := c.expect(id, schema.StatusError); !strings.Contains(result.Reason, `language "python"`) || s.runs.Load() != 0 {
		t.Errorf("after %d runs got %+v", s.runs.Load(), result)
	}
}
