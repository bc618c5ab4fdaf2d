package engine

import (
	"context"
	"fmt"
	"slices"

	"go.opentelemetry.io/otel/attribute"

	"github.com/sandfleet/sandfleet/schema"
	pb "github.com/sandfleet/sandfleet/worker/internal/agentproto"
	"github.com/sandfleet/sandfleet/worker/internal/forkserver"
)

// These bound what a compiler makes, which the worker holds while the job runs.
const mostBuildBytes, mostBuildFiles = 128 << 20, 20_000

// These bound the same times the cases, each of which gets a copy outside any clock.
const mostCopiedBytes, mostCopiedFiles = 8 << 30, 1_000_000

// prepare returns the execution that runs a request's code, once that has compiled if it must.
// The compiler has a sandbox of its own, so that the program's limits and usage are its alone.
func (a *attempt) prepare(ctx context.Context, x execution, in place) (_ execution, compiled *schema.Outcome, err error) {
	s, err := a.engine.source(ctx, x.request, "")
	if s == nil || err != nil {
		return x, nil, err
	}
	if !s.Compiles() {
		return s.program(x, s.withKit(), x.request.Cwd != ""), nil, nil
	}
	limits := a.job.Request.CompileLimits.Or(schema.DefaultCompileLimits())
	compiler := s.compiler(x, limits)
	if in.from == nil {
		in.spec, compiler.request.User = a.engine.spec(forkserver.Plain, limits, false, false), ""
		in.spec.Standby = a.engine.standbyFor(s, x.request, limits)
	} else {
		compiler.limits.DiskMB = x.limits.DiskMB // The snapshot's files must fit.
		in.spec = a.engine.spec(forkserver.Plain, compiler.limits, true, a.job.AllowRoot)
	}
	if compiler.box, err = a.acquire(ctx, in, compiler.limits); err != nil {
		return x, nil, err
	}
	defer a.engine.pools.release(compiler.box)
	outcome, err := compiler.compile(ctx, pb.Program_SCRIPT)
	if err != nil || outcome.Status != schema.StatusOK {
		return x, &outcome, err
	}
	built, err := compiler.built(ctx, &outcome, max(len(a.job.Request.Cases), 1))
	x = s.program(x, slices.Concat(s.files, built), x.request.Cwd != "")
	x.compiled = true
	return x, &outcome, err
}

func (x execution) compile(ctx context.Context, mode pb.Program_Mode) (schema.Outcome, error) {
	ctx, span := tracer.Start(ctx, "compile")
	outcome, _, err := x.run(ctx, x.program(mode))
	endSpan(span, err, attribute.String("sandfleet.status", string(outcome.Status)))
	return outcome, err
}

// built fetches what the compiler made. If that is too much, the compile has failed.
func (x execution) built(ctx context.Context, outcome *schema.Outcome, cases int) (files []schema.InputFile, err error) {
	ctx, cancel := context.WithTimeout(ctx, unresponsive)
	defer cancel()
	whole, mostBytes, mostFiles := true, min(mostBuildBytes, mostCopiedBytes/int64(cases)), min(mostBuildFiles, mostCopiedFiles/cases)
	err = x.box.agent.Files(x.request.User).Collect(ctx, []string{buildDir + "/**"}, mostBytes, func(file schema.File) {
		if whole = whole && len(files) < mostFiles; whole {
			files = append(files, schema.InputFile{Path: file.Path, Bytes: file.Bytes, Mode: "0755"})
		}
	}, func(string) { whole = false })
	if err != nil {
		return nil, fmt.Errorf("fetch the compiled program: %w", err)
	}
	if !whole {
		fail(outcome, "the compiled program is over %d MiB or %d files, the most for %d cases", mostBytes>>20, mostFiles, cases)
	}
	return files, nil
}

// fail overrules an exit with code 0, and says why at the end of stderr.
func fail(outcome *schema.Outcome, format string, args ...any) {
	outcome.Status = schema.StatusError
	note(outcome, format, args...)
}

func note(outcome *schema.Outcome, format string, args ...any) {
	line := "sandfleet: " + fmt.Sprintf(format, args...) + "\n"
	if outcome.Stderr += line; outcome.StderrBytes != nil {
		outcome.StderrBytes = append(outcome.StderrBytes, line...)
	}
}

// compileFailure returns the status of a run whose code did not compile, or "" if it did or need not.
func compileFailure(compiled *schema.Outcome, status schema.Status) schema.Status {
	switch {
	case compiled == nil || compiled.Status == schema.StatusOK:
		return ""
	case compiled.Status == schema.StatusCanceled:
		return schema.StatusCanceled
	}
	return status
}
