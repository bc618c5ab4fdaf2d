package wire

import (
	"cmp"
	"strconv"
	"strings"
	"time"

	"github.com/sandfleet/sandfleet/schema"
)

// Query holds the parameters of the calls that list and count, as callers write them. Each call takes a few.
type Query struct {
	Tenant   string            `json:"tenant,omitempty"`
	Status   []string          `json:"status,omitempty"`
	Labels   map[string]string `json:"labels,omitempty"`
	Session  string            `json:"session,omitempty"`
	Since    string            `json:"since,omitempty"`
	Until    string            `json:"until,omitempty"`
	Limit    int64             `json:"limit,omitempty"`
	Cursor   string            `json:"cursor,omitempty"`
	WindowMS int64             `json:"window_ms,omitempty"`
}

// QueryOf is the inverse of Executions.
func QueryOf(f schema.ExecutionFilter) Query {
	q := Query{
		Tenant: f.Tenant, Labels: f.Labels, Session: f.Session, Since: FormatTime(f.Since), Until: FormatTime(f.Until),
		Limit: int64(f.Limit), Cursor: f.Cursor,
	}
	for _, status := range f.Statuses {
		q.Status = append(q.Status, string(status))
	}
	return q
}

// Executions takes statuses one by one, or with commas between.
func (q Query) Executions() (schema.ExecutionFilter, error) {
	period, err := q.Usage()
	f := schema.ExecutionFilter{
		Tenant: q.Tenant, Labels: q.Labels, Session: q.Session, Since: period.Since, Until: period.Until, Limit: int(q.Limit), Cursor: q.Cursor,
	}
	for status := range strings.SplitSeq(strings.Join(q.Status, ","), ",") {
		if status = strings.TrimSpace(status); status != "" {
			f.Statuses = append(f.Statuses, schema.Status(status))
		}
	}
	return f, err
}

// Usage reads the tenant and the period.
func (q Query) Usage() (schema.UsageFilter, error) {
	since, err1 := ParseTime("since", q.Since)
	until, err2 := ParseTime("until", q.Until)
	return schema.UsageFilter{Tenant: q.Tenant, Since: since, Until: until}, cmp.Or(err1, err2)
}

// FormatTime returns "" for the zero time.
func FormatTime(t time.Time) string {
	if t.IsZero() {
		return ""
	}
	return t.UTC().Format(time.RFC3339Nano)
}

// ParseTime reads a time, a day of UTC, or how long ago it was. An empty text is the zero time.
func ParseTime(field, text string) (time.Time, error) {
	if text = strings.TrimSpace(text); text == "" {
		return time.Time{}, nil
	}
	for _, layout := range []string{time.RFC3339Nano, time.DateOnly} {
		// In a URL, an offset's plus that was not escaped has become a space.
		if t, err := time.Parse(layout, strings.Replace(text, " ", "+", 1)); err == nil {
			return t, nil
		}
	}
	if ago, err := time.ParseDuration(text); err == nil && ago >= 0 {
		return time.Now().Add(-ago), nil
	}
	if days, err := strconv.ParseUint(strings.TrimSuffix(text, "d"), 10, 16); err == nil && strings.HasSuffix(text, "d") {
		return time.Now().AddDate(0, 0, -int(days)), nil
	}
	return time.Time{}, Invalid(field, "%s is %.50q; write a time like 2030-01-31T12:00:00Z, a day like 2030-01-31, or how long ago, like 15m, 2h or 7d", field, text)
}
