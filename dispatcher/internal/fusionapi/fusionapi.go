// Package fusionapi serves SandboxFusion's POST /run_code, which verl's reward
// code calls, and POST /run_jupyter.
package fusionapi

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/sandfleet/sandfleet/dispatcher/internal/door"
	"github.com/sandfleet/sandfleet/dispatcher/internal/door/doorhttp"
	"github.com/sandfleet/sandfleet/internal/budget"
	"github.com/sandfleet/sandfleet/internal/wire"
	"github.com/sandfleet/sandfleet/schema"
)

const (
	fullQueuePause = 250 * time.Millisecond
	cancelTimeout  = 10 * time.Second
)

type server struct {
	gate door.Gate
	log  hclog.Logger
}

// Register adds SandboxFusion's routes to mux.
func Register(mux *http.ServeMux, gate door.Gate, log hclog.Logger) {
	s := &server{gate: gate, log: log}
	mux.HandleFunc("POST /run_code", s.serve(s.runCode))
	mux.HandleFunc("POST /run_jupyter", s.serve(s.runJupyter))
	for _, path := range []string{"/submit", "/get_prompts", "/get_prompt_by_id"} {
		mux.HandleFunc("POST "+path, func(w http.ResponseWriter, r *http.Request) {
			doorhttp.RefuseWith(w, r, http.StatusNotImplemented, sandboxError(path+" is not supported by Sandfleet: use /run_code"))
		})
	}
}

func (s *server) serve(call func(*http.Request, door.Tenant) (any, error)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		var answer any
		tenant, err := s.gate.ByKey(apiKey(r))
		if err == nil {
			claim := budget.Of(r.Context())
			claim.For(tenant.Name())
			claim.BePatient()
			answer, err = call(r, tenant)
		}
		if err == nil {
			err = doorhttp.WriteJSON(w, http.StatusOK, answer)
		}
		if err != nil {
			refuse(w, r, err)
		}
	}
}

func (s *server) runCode(r *http.Request, tenant door.Tenant) (any, error) {
	call := request{CompileTimeout: defaultTimeout, RunTimeout: defaultTimeout}
	if err := doorhttp.ReadForeignJSON(r, &call); err != nil {
		return nil, err
	}
	job, err := call.job(tenant.MaxLimits())
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(r.Context(), call.longestWait())
	defer cancel()
	result, err := runWhenThereIsRoom(ctx, tenant, job)
	if refusal, refused := errors.AsType[*schema.Error](err); refused && refusal.Field == "user" {
		job.User = "" // The program may only mean to read there.
		result, err = runWhenThereIsRoom(ctx, tenant, job)
	}
	if err != nil {
		if result.ID != "" {
			s.undo(ctx, result.ID, func(ctx context.Context) error {
				_, err := tenant.Cancel(ctx, result.ID)
				return err
			})
		}
		return nil, err
	}
	whole, err := result.Whole(ctx)
	if err != nil {
		return nil, err
	}
	return call.answer(whole)
}

// apiKey also reads basic authentication, because verl sets no header: its
// HTTP library makes this one from a user and password in the URL.
func apiKey(r *http.Request) string {
	if user, password, ok := r.BasicAuth(); ok {
		return cmp.Or(password, user)
	}
	return doorhttp.BearerKey(r)
}

// runWhenThereIsRoom waits out a full queue. verl's own retries are spent
// within three seconds, and it would then score a right answer as wrong.
func runWhenThereIsRoom(ctx context.Context, tenant door.Tenant, job schema.Request) (door.Result, error) {
	for {
		result, err := tenant.Run(ctx, job, nil)
		if !wire.HasCode(err, schema.CodeQueueFull) {
			return result, err
		}
		select {
		case <-time.After(fullQueuePause):
		case <-ctx.Done():
			return result, err
		}
	}
}

// undo ends, off the reply's path, a job or a session that nobody can ask for any more.
func (s *server) undo(ctx context.Context, id string, end func(context.Context) error) {
	go func() {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), cancelTimeout)
		defer cancel()
		if err := end(ctx); err != nil {
			s.log.Warn("could not end what a call left", "id", id, "error", err)
		}
	}()
}

// refuse answers every fault of the platform with 504, the only status on
// which verl tries again.
func refuse(w http.ResponseWriter, r *http.Request, err error) {
	status, message := http.StatusGatewayTimeout, "the fleet had no result in time: try again, or add workers"
	if refusal, ok := errors.AsType[*schema.Error](err); ok {
		message = refusal.Message
		switch refusal.Code {
		case schema.CodeQueueFull, schema.CodeUnavailable:
		case schema.CodeUnauthenticated:
			status, message = http.StatusUnauthorized, "the API key is missing or unknown: put it in the URL, as in http://sandfleet:KEY@host:port"
		default:
			status = refusal.Code.HTTPStatus()
		}
	}
	doorhttp.RefuseWith(w, r, status, sandboxError(message))
}
