package fusionapi_test

import (
	"context"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/sandfleet/sandfleet/dispatcher/internal/door"
	"github.com/sandfleet/sandfleet/dispatcher/internal/fusionapi"
	"github.com/sandfleet/sandfleet/schema"
)

// faultyFleet stages the faults that the real client's tests cannot bring about.
type faultyFleet struct {
	door.Tenant
	run      func(context.Context) (schema.Result, error)
	canceled []string
}

type gate struct {
	door.Gate
	tenant door.Tenant
}

func (g gate) ByKey(string) (door.Tenant, error) { return g.tenant, nil }

func (*faultyFleet) MaxLimits() schema.Limits { return schema.Limits{} }

func (f *faultyFleet) Run(ctx context.Context, _ schema.Request, _ func(schema.Event)) (door.Result, error) {
	result, err := f.run(ctx)
	return door.Result{Result: result}, err
}

func (*faultyFleet) Name() string { return "default" }

func (f *faultyFleet) Cancel(_ context.Context, id string) (door.Result, error) {
	f.canceled = append(f.canceled, id)
	return door.Result{}, nil
}

func (f *faultyFleet) post() int {
	mux, w := http.NewServeMux(), httptest.NewRecorder()
	fusionapi.Register(mux, gate{tenant: f}, hclog.NewNullLogger())
	mux.ServeHTTP(w, httptest.NewRequest("POST", "/run_code", strings.NewReader(`{"code": "", "language": "python"}`)))
	return w.Code
}

func ended(status schema.Status) schema.Result {
	return schema.Result{ID: "job", Outcome: schema.Outcome{Status: status}}
}

func TestAFaultOfThePlatformIsNeverScored(t *testing.T) {
	for name, fault := range map[string]struct {
		result schema.Result
		err    error
	}{
		"lost":        {result: ended(schema.StatusLost)},
		"expired":     {result: ended(schema.StatusExpired)},
		"canceled":    {result: ended(schema.StatusCanceled)},
		"unavailable": {err: schema.Errorf(schema.CodeUnavailable, "no NATS")},
		"ever full":   {err: schema.Errorf(schema.CodeQueueFull, "full")},
	} {
		synctest.Test(t, func(t *testing.T) {
			fleet := faultyFleet{run: func(context.Context) (schema.Result, error) { return fault.result, fault.err }}
			if status := fleet.post(); status != http.StatusGatewayTimeout {
				t.Errorf("%s: got %d, want the 504 that verl retries", name, status)
			}
		})
	}
}

func TestAFullQueueIsWaitedOut(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		room := time.Now().Add(15 * time.Second)
		fleet := faultyFleet{run: func(context.Context) (schema.Result, error) {
			if time.Now().Before(room) {
				return schema.Result{}, schema.Errorf(schema.CodeQueueFull, "full")
			}
			return ended(schema.StatusOK), nil
		}}
		if status := fleet.post(); status != http.StatusOK {
			t.Errorf("got %d, want 200", status)
		}
	})
}

func TestAStuckJobIsCanceledBeforeVerlGivesUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		fleet := faultyFleet{run: func(ctx context.Context) (schema.Result, error) {
			<-ctx.Done()
			return ended(schema.StatusQueued), ctx.Err()
		}}
		start := time.Now()
		status := fleet.post()
		synctest.Wait()
		if waited := time.Since(start); status != http.StatusGatewayTimeout || waited >= 30*time.Second || len(fleet.canceled) != 1 {
			t.Errorf("got %d after %v with %q canceled; want 504 within 30 s, and the job canceled", status, waited, fleet.canceled)
		}
	})
}
