package e2bapi

import (
	"cmp"
	"context"
	"net/http"
	"strconv"
	"time"

	"github.com/sandfleet/sandfleet/dispatcher/internal/door"
	"github.com/sandfleet/sandfleet/dispatcher/internal/door/doorhttp"
	"github.com/sandfleet/sandfleet/schema"
)

const (
	statusWaiting  = "waiting"
	statusBuilding = "building"
	statusReady    = "ready"
	statusError    = "error"

	levelInfo  = "info"
	levelWarn  = "warn"
	levelError = "error"
)

const (
	// A page of the longest entries fits in a note, even if JSON escapes every byte.
	pageEntries   = 25
	maxEntryBytes = 1 << 10
	// answerEntries is the most in one answer. The SDKs ask until one has none.
	answerEntries = 500
	// lostAfter is the silence after which a build's dispatcher counts as dead.
	lostAfter = 30 * time.Second
)

// record is the note of a build. The full pages of its log have notes of their own.
type record struct {
	Order  order      `json:"order"`
	Status string     `json:"status"`
	Reason *reason    `json:"reason,omitempty"`
	Saved  time.Time  `json:"saved,omitzero"`
	Pages  int        `json:"pages,omitempty"`
	Rest   []logEntry `json:"rest,omitempty"`
}

type reason struct {
	Message string `json:"message"`
	Step    string `json:"step,omitempty"`
}

type logEntry struct {
	Time    time.Time `json:"timestamp"`
	Level   string    `json:"level"`
	Message string    `json:"message"`
}

func recordKey(id string) string         { return "build/" + id }
func pageKey(id string, page int) string { return "log/" + id + "/" + strconv.Itoa(page) }

func findRecord(ctx context.Context, notes door.Notes, template, id string) (record, error) {
	rec, err := getNote[record](ctx, notes, recordKey(id))
	switch {
	case err != nil:
	case rec.Status == "" || rec.Order.Name != template:
		err = schema.Errorf(schema.CodeNotFound, "the build %.40q of the template %.140q was not found; a build's status is kept for a day", id, template)
	case rec.Status == statusBuilding && time.Since(rec.Saved) > lostAfter:
		rec.Status, rec.Reason = statusError, &reason{Message: "the build's dispatcher has died, or lost the fleet; run the build again"}
	}
	return rec, err
}

func readLog(ctx context.Context, notes door.Notes, id string, rec record, offset int) ([]logEntry, error) {
	entries, skip := []logEntry{}, offset%pageEntries
	for page := offset / pageEntries; page <= rec.Pages && len(entries) < answerEntries; page++ {
		more := rec.Rest
		if page < rec.Pages {
			var err error
			if more, err = getNote[[]logEntry](ctx, notes, pageKey(id, page)); err != nil {
				return nil, err
			}
		}
		entries, skip = append(entries, more[min(skip, len(more)):]...), 0
	}
	return entries, nil
}

func buildStatus(w http.ResponseWriter, r *http.Request, tenant door.Tenant) error {
	offset, err := strconv.Atoi(cmp.Or(r.URL.Query().Get("logsOffset"), "0"))
	if err != nil || offset < 0 {
		return invalid("logsOffset must be a whole number, from 0")
	}
	id := r.PathValue("build")
	rec, err := findRecord(r.Context(), tenant, r.PathValue("id"), id)
	if err != nil {
		return err
	}
	entries, err := readLog(r.Context(), tenant, id, rec, offset)
	if err != nil {
		return err
	}
	answer := map[string]any{"templateID": rec.Order.Name, "buildID": id, "status": rec.Status, "logEntries": entries, "logs": []string{}}
	if rec.Reason != nil {
		answer["reason"] = rec.Reason
	}
	return doorhttp.WriteJSON(w, http.StatusOK, answer)
}
