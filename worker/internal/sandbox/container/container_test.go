package container

import (
	"context"
	"testing"

	"github.com/hashicorp/go-hclog"

	"github.com/sandfleet/sandfleet/schema"
	"github.com/sandfleet/sandfleet/worker/internal/engine"
	"github.com/sandfleet/sandfleet/worker/internal/sandbox"
	"github.com/sandfleet/sandfleet/worker/internal/sandbox/sandboxtest"
)

func TestConformance(t *testing.T) {
	const name = "container (runc)"
	_, err := inspect(Options{})
	sandboxtest.Need(t, name, err)
	sandboxtest.Run(t, sandboxtest.Subject{
		Name: name, Image: "data", Isolation: "runc",
		Open: func(ctx context.Context, config sandbox.Config) (sandbox.Tier, error) {
			return Open(ctx, config, Options{})
		},
	})
}

// The runner shares the container's user and limits. Whatever a program does to
// them, the verdict must be the program's and never a fault of the platform.
func TestProgramsCannotBreakTheRunner(t *testing.T) {
	e := engine.New(open(t, Options{}), 1, hclog.NewNullLogger())
	t.Cleanup(func() { check(t, e.Close()) })
	for name, c := range map[string]struct {
		code   string
		limits schema.Limits
		want   schema.Status
	}{
		"signals":   {code: `for signal in {1..64}; do kill -$signal 1; done; kill -KILL -1; sleep 0.2`, want: schema.StatusOK},
		"its pipes": {code: `! echo x > /proc/1/fd/1 && ! cat /proc/1/fd/0 && ! echo 1000 > /proc/1/oom_score_adj`, want: schema.StatusOK},
		"its resource limits": {code: `python3 -c '
import resource
try: resource.prlimit(1, resource.RLIMIT_NOFILE, (0, 0))
except PermissionError: exit(0)
exit(1)'`, want: schema.StatusOK},
		"every process taken": {code: `for i in {1..20}; do sleep 60 & done; wait`,
			limits: schema.Limits{Processes: 4, TimeoutMS: 500}, want: schema.StatusTimeout},
		"memory held by files": {code: `head -c 200M /dev/zero > big`,
			limits: schema.Limits{MemoryMB: 32}, want: schema.StatusMemoryLimit},
		"memory held by small processes": {code: `echo 0 > /proc/self/oom_score_adj; for i in {1..60}; do (x=$(printf %1000000s); sleep 5; :) & done; wait; exit 1`,
			limits: schema.Limits{MemoryMB: 32, Processes: 256}, want: schema.StatusMemoryLimit},
	} {
		t.Run(name, func(t *testing.T) {
			result, err := e.Run(t.Context(), engine.Job{Request: schema.Request{Language: schema.Bash, Code: c.code, Limits: c.limits}})
			if err != nil || result.Status != c.want {
				t.Errorf("got %s, %.300q and error %v; want %s", result.Status, result.Stderr, err, c.want)
			}
		})
	}
}
