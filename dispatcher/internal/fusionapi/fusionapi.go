// Package fusionapi serves SandboxFusion's POST /run_code, which verl's reward
// code calls.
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
	mux.HandleFunc("POST /run_code", func(w http.ResponseWriter, r *http.Request) {
		result, err := s.runCode(r)
		if err == nil {
			err = doorhttp.WriteJSON(w, http.StatusOK, result)
		}
		if err != nil {
			refuse(w, r, err)
		}
	})
	for _, path := range []string{"/run_jupyter", "/submit", "/get_prompts", "/get_prompt_by_id"} {
		mux.HandleFunc("POST "+path, func(w http.ResponseWriter, r *http.Request) {
			doorhttp.RefuseWith(w, r, http.StatusNotImplemented, sandboxError(path+" is not supported by Sandfleet: use /run_code"))
		})
	}
}

func (s *server) runCode(r *http.Request) (response, error) {
	tenant, err := s.gate.ByKey(apiKey(r))
	if err != nil {
		return response{}, err
	}
	call := request{CompileTimeout: defaultTimeout, RunTimeout: defaultTimeout}
	if err := doorhttp.ReadForeignJSON(r, &call); err != nil {
		return response{}, err
	}
	job, err := call.job(tenant.MaxLimits())
	if err != nil {
		return response{}, err
	}
	ctx, cancel := context.WithTimeout(r.Context(), call.longestWait())
	defer cancel()
	result, err := runWhenThereIsRoom(ctx, tenant, job)
	if err != nil {
		if result.ID != "" {
			go s.abandon(ctx, tenant, result.ID)
		}
		return response{}, err
	}
	return call.answer(result)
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
func runWhenThereIsRoom(ctx context.Context, tenant door.Tenant, job schema.Request) (schema.Result, error) {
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

// abandon frees the slot of a job whose result nobody can ask for.
func (s *server) abandon(ctx context.Context, tenant door.Tenant, id string) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), cancelTimeout)
	defer cancel()
	if _, err := tenant.Cancel(ctx, id); err != nil {
		s.log.Warn("could not cancel an abandoned job", "id", id, "error", err)
	}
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
