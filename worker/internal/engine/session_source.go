package engine

import (
	"cmp"
	"context"
	"crypto/rand"
	"strings"

	"github.com/sandfleet/sandfleet/schema"
	pb "github.com/sandfleet/sandfleet/worker/internal/agentproto"
)

// prepare is that of an attempt, for a cell. It compiles in the session's own sandbox,
// beside the session's files. The caller calls tidy whatever happens.
func (s *Session) prepare(ctx context.Context, x execution) (_ execution, compiled *schema.Outcome, tidy func(), err error) {
	name := "cell" + strings.ToLower(rand.Text()[:8])
	code, err := s.engine.source(ctx, x.request, name)
	if code == nil || err != nil {
		return x, nil, func() {}, err
	}
	files := s.box.agent.Files(x.request.User)
	tidy = func() {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), unresponsive)
		defer cancel()
		_, _ = files.Remove(ctx, code.site.Sources[0]), files.Remove(ctx, cellDir(name)) // Either may be missing.
	}
	if !code.Compiles() {
		return code.program(x, code.withKit(), true), nil, tidy, nil
	}
	limits := x.request.CompileLimits
	limits.OutputBytes = cmp.Or(limits.OutputBytes, min(schema.DefaultCompileLimits().OutputBytes, s.limits.OutputBytes))
	outcome, err := code.compiler(x, limits.Or(s.limits)).compile(ctx, pb.Program_CELL)
	return code.program(x, nil, true), &outcome, tidy, err
}
