package schema

import (
	"slices"
	"time"
)

// The sizes of a page of executions.
const (
	DefaultPageSize = 100
	MaxPageSize     = 1000
)

// Execution is a job or a cell as a list shows it.
type Execution struct {
	ID     string `json:"id"`
	Tenant string `json:"tenant"`
	Status Status `json:"status"`
	// CreatedAt is when the fleet accepted it.
	CreatedAt time.Time `json:"created_at"`
	StartedAt time.Time `json:"started_at,omitzero"`
	EndedAt   time.Time `json:"ended_at,omitzero"`
	// DurationMS is for how long it ran, or has run so far.
	DurationMS float64 `json:"duration_ms,omitempty"`

	ExitCode *int   `json:"exit_code,omitempty"`
	Signal   string `json:"signal,omitempty"`
	// Exception is the name and the start of the message of an uncaught one.
	Exception string `json:"exception,omitempty"`
	Reason    string `json:"reason,omitempty"`

	// Language is empty for a command, and where it was not recorded.
	Language Language `json:"language,omitempty"`
	Tier     Tier     `json:"tier"`
	Image    string   `json:"image,omitempty"`
	Worker   string   `json:"worker,omitempty"`
	Session  string   `json:"session,omitempty"`
	// Labels are a job's own, or those of a cell's session.
	Labels  map[string]string `json:"labels,omitempty"`
	TraceID string            `json:"trace_id,omitempty"`

	CPUMS           float64 `json:"cpu_ms,omitempty"`
	PeakMemoryBytes int64   `json:"peak_memory_bytes,omitempty"`
	// Cases counts its cases, and Passed those that are ok.
	Cases  int  `json:"cases,omitempty"`
	Passed *int `json:"passed,omitempty"`
}

// ExecutionDetails is an Execution with what it ran.
type ExecutionDetails struct {
	Execution
	// Program is left out where it was not recorded.
	Program Program `json:"program,omitzero"`
}

// Program is the part of a request that is kept with its result.
type Program struct {
	Code    string   `json:"code,omitempty"`
	Command []string `json:"command,omitempty"`
	Args    []string `json:"args,omitempty"`
	// Truncated is set if only the start was kept.
	Truncated bool `json:"truncated,omitempty"`
}

// ExecutionPage is a part of the list of executions, newest first.
type ExecutionPage struct {
	Executions []Execution `json:"executions"`
	// Next is the Cursor of the page after this one. It is empty on the last.
	Next string `json:"next,omitempty"`
}

// ExecutionFilter selects the executions that meet all of its conditions. A zero field sets none.
type ExecutionFilter struct {
	Tenant string
	// Statuses selects those that have any of them.
	Statuses []Status
	Labels   map[string]string
	Session  string
	// Since and Until bound CreatedAt. Only Since is inclusive.
	Since, Until time.Time
	// Limit is the size of the page. Zero means DefaultPageSize.
	Limit  int
	Cursor string
}

// Statuses lists every status.
func Statuses() []Status {
	return []Status{
		StatusQueued, StatusRunning, StatusOK, StatusError, StatusTimeout, StatusCPULimit,
		StatusMemoryLimit, StatusCompileError, StatusWrongAnswer, StatusSkipped, StatusCheckerError,
		StatusCanceled, StatusExpired, StatusLost,
	}
}

// Validate returns an *Error for the filter's first fault.
func (f ExecutionFilter) Validate() error {
	for _, status := range f.Statuses {
		if err := checkChoice("status", status, Statuses()); err != nil {
			return err
		}
	}
	if f.Limit < 0 || f.Limit > MaxPageSize {
		return invalid("limit", "is %d; use 1 to %d, and the cursor for more", f.Limit, MaxPageSize)
	}
	if !f.Until.IsZero() && f.Since.After(f.Until) {
		return invalid("since", "is after until; swap them")
	}
	return first(checkLabels(f.Labels))
}

// Matches reports whether an execution meets the conditions. It ignores Limit and Cursor.
func (f ExecutionFilter) Matches(e Execution) bool {
	for key, want := range f.Labels {
		if value, has := e.Labels[key]; !has || value != want {
			return false
		}
	}
	return (f.Tenant == "" || f.Tenant == e.Tenant) && (f.Session == "" || f.Session == e.Session) &&
		(len(f.Statuses) == 0 || slices.Contains(f.Statuses, e.Status)) &&
		!e.CreatedAt.Before(f.Since) && (f.Until.IsZero() || e.CreatedAt.Before(f.Until))
}
