package e2bapi

import (
	"cmp"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/sandfleet/sandfleet/dispatcher/internal/door"
	"github.com/sandfleet/sandfleet/dispatcher/internal/door/doorhttp"
	"github.com/sandfleet/sandfleet/schema"
)

// listQuery selects one page of sandboxes.
type listQuery struct {
	metadata map[string]string
	// states lists those wanted, or is empty for all.
	states       string
	startedAfter time.Time
	// direction is 1 for the oldest first and -1 for the newest.
	direction int
	after     string
	limit     int
}

func listSandboxes(w http.ResponseWriter, r *http.Request, tenant door.Tenant) error {
	query, err := parseListQuery(r.URL.Query())
	if err != nil {
		return err
	}
	live, err := tenant.ListSessions(r.Context())
	if err != nil {
		return err
	}
	live = slices.DeleteFunc(live, func(s schema.Session) bool { return !query.matches(s) })
	slices.SortFunc(live, func(a, b schema.Session) int { return query.direction * cmp.Compare(position(a), position(b)) })
	if len(live) > query.limit {
		live = live[:query.limit]
		w.Header().Set("X-Next-Token", position(live[query.limit-1]))
	}
	page := []sandboxInfo{}
	for _, info := range live {
		page = append(page, describe(tenant, info))
	}
	return doorhttp.WriteJSON(w, http.StatusOK, page)
}

// position orders sandboxes by age. As a page token it stays good when the
// caller kills the sandboxes of one page before it asks for the next.
func position(s schema.Session) string {
	return fmt.Sprintf("%020d-%s", s.CreatedAt.UnixNano(), s.ID)
}

func (q listQuery) matches(s schema.Session) bool {
	for key, want := range q.metadata {
		if value, ok := s.Metadata[key]; !ok || value != want {
			return false
		}
	}
	return (q.states == "" || strings.Contains(q.states, string(s.State))) && s.Metadata[tokenKey] != "" && !s.CreatedAt.Before(q.startedAfter) &&
		(q.after == "" || cmp.Compare(position(s), q.after) == q.direction)
}

func parseListQuery(values url.Values) (q listQuery, err error) {
	q = listQuery{states: strings.Join(values["state"], ","), direction: -1, after: values.Get("nextToken")}
	if values.Get("order") == "asc" {
		q.direction = 1
	}
	if q.limit, err = parseLimit(values); err != nil {
		return q, err
	}
	if after := values.Get("startedAfter"); after != "" {
		if q.startedAfter, err = time.Parse(time.RFC3339, after); err != nil {
			return q, invalid("startedAfter must be a time such as 2026-01-31T12:00:00Z")
		}
	}
	if q.metadata, err = parseMetadata(values.Get("metadata")); err != nil {
		return q, invalid("metadata must be a URL-encoded list such as user=ada&app=chat")
	}
	if template := values.Get("template"); template != "" {
		q.metadata[templateKey] = template
	}
	return q, nil
}

func parseLimit(values url.Values) (int, error) {
	limit, err := strconv.Atoi(cmp.Or(values.Get("limit"), "100"))
	if err != nil || limit < 1 {
		return 0, invalid("limit must be a positive whole number")
	}
	return limit, nil
}

// parseMetadata reads a query string whose keys and values the SDKs escape twice.
func parseMetadata(query string) (map[string]string, error) {
	pairs, err := url.ParseQuery(query)
	metadata := map[string]string{}
	for escaped := range pairs {
		key, keyErr := url.PathUnescape(escaped)
		value, valueErr := url.PathUnescape(pairs.Get(escaped))
		metadata[key], err = value, cmp.Or(err, keyErr, valueErr)
	}
	return metadata, err
}
