package door

import (
	"context"

	"github.com/sandfleet/sandfleet/schema"
)

// Kind is what a call is about.
type Kind string

// The kinds. Each is also the field of the audit log that holds the id.
const (
	AboutExecution Kind = "id"
	AboutSession   Kind = "session"
	AboutSnapshot  Kind = "snapshot"
	AboutImage     Kind = "image"
	// AboutList is for a call that lists or counts.
	AboutList Kind = "list"
)

// Target is what a call is about.
type Target struct {
	Kind Kind
	// ID is an image's name, and empty for a list.
	ID string
	// Tenant is the one that the caller named, if any.
	Tenant string
	// Call says what is being done, for the audit log.
	Call string
}

// Operations shows and steers the fleet.
type Operations interface {
	// Reach returns the Tenant with which to make one call. For an operator that is the target's
	// owner, or one whose lists have every tenant's work, and the call is audited. Anyone else stays
	// who it is, and finds nothing if it names another. A door that never calls Reach gives operators none.
	Reach(ctx context.Context, target Target) (Tenant, error)
	Caller() schema.Caller
	// ListExecutions and UsageReport leave the filter's tenant to Reach.
	ListExecutions(ctx context.Context, filter schema.ExecutionFilter) (schema.ExecutionPage, error)
	UsageReport(ctx context.Context, filter schema.UsageFilter) (schema.UsageReport, error)
	ExecutionDetails(ctx context.Context, id string) (schema.ExecutionDetails, error)
	// Activity takes zero for the default window.
	Activity(ctx context.Context, windowMS int64) (schema.Activity, error)
	// The next three return as soon as the worker has heard. They are for operators.
	CordonWorker(ctx context.Context, name string) (schema.WorkerStatus, error)
	UncordonWorker(ctx context.Context, name string) (schema.WorkerStatus, error)
	DrainWorker(ctx context.Context, name string) (schema.WorkerStatus, error)
}
