package build

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/sandfleet/sandfleet/dispatcher/internal/dockerfile"
	"github.com/sandfleet/sandfleet/internal/filetree"
	"github.com/sandfleet/sandfleet/internal/snapshot"
	"github.com/sandfleet/sandfleet/schema"
)

// outside wraps an error that came from the fleet or its store, and not from reading or running an instruction.
type outside struct{ error }

func (o outside) Unwrap() error { return o.error }

func invalid(field, format string, args ...any) error {
	return &schema.Error{Code: schema.CodeInvalidRequest, Field: field, Message: field + ": " + fmt.Sprintf(format, args...)}
}

// refuse explains what was found before any step ran.
func refuse(err error) error {
	refusal := &schema.Error{Code: schema.CodeInvalidRequest, Field: "dockerfile", Message: err.Error()}
	if placed, ok := errors.AsType[*dockerfile.Error](err); ok {
		refusal.Line = placed.Line
	}
	cause, ok := errors.AsType[outside](err)
	if !ok {
		return refusal
	}
	// The fleet may refuse the image that a line names.
	if inner, ok := errors.AsType[*schema.Error](cause); ok && !strings.HasPrefix(inner.Field, "context") && inner.Field != "files" {
		refusal.Code, refusal.RetryAfter = inner.Code, inner.RetryAfter
		return refusal
	}
	return cause.error
}

// blame explains an error that came in the course of a step.
func blame(ctx context.Context, step dockerfile.Step, err error) error {
	if ctx.Err() != nil {
		// A time limit is a cause of its own, which is the step's failure.
		if err = context.Cause(ctx); errors.Is(err, ctx.Err()) {
			return err
		}
	}
	if cause, ok := errors.AsType[outside](err); ok {
		return explainCache(cause.error)
	}
	failure := &schema.Error{Code: schema.CodeBuildFailed, Line: step.Line}
	refusal, ok := errors.AsType[*schema.Error](err)
	switch {
	case errors.Is(err, filetree.ErrUnusable):
	case !ok:
		return explainCache(err)
	case refusal.Code == schema.CodeSessionLost:
		return schema.Errorf(schema.CodeUnavailable, "the build lost its sandbox at line %d of the Dockerfile; try again, and the steps before it are cached", step.Line)
	case refusal.Code == schema.CodeUnavailable, refusal.Code == schema.CodeQueueFull, refusal.Code == schema.CodeStoreFull:
		return err
	default:
		failure.Output = refusal.Output
	}
	failure.Message = fmt.Sprintf("line %d of the Dockerfile: %s: %v", step.Line, brief(step), err)
	return failure
}

func explainCache(err error) error {
	refusal, ok := errors.AsType[*schema.Error](err)
	if errors.Is(err, snapshot.ErrMissing) || errors.Is(err, snapshot.ErrDamaged) || ok && refusal.Code == schema.CodeSnapshotDamaged {
		return schema.Errorf(schema.CodeSnapshotDamaged, "a cached step or an image cannot be read (%v); build with no_cache", err)
	}
	return err
}

// failed describes a RUN that did not succeed.
func failed(o schema.Outcome, limits schema.Limits) error {
	failure := &schema.Error{Code: schema.CodeBuildFailed, Output: o.Stdout + o.Stderr}
	switch {
	case o.Status == schema.StatusTimeout:
		failure.Message = fmt.Sprintf("it ran for longer than limits.timeout_ms, which is %d", limits.TimeoutMS)
	case o.Status == schema.StatusMemoryLimit:
		failure.Message = fmt.Sprintf("it needed more than limits.memory_mb, which is %d", limits.MemoryMB)
	case o.Status == schema.StatusCPULimit:
		failure.Message = fmt.Sprintf("it used more than limits.cpu_ms, which is %d", limits.CPUMS)
	case o.Status == schema.StatusCanceled:
		return schema.Errorf(schema.CodeUnavailable, "the build's worker stopped a step; try again, and the steps before it are cached")
	case o.ExitCode != nil:
		failure.Message = fmt.Sprintf("it ended with exit code %d", *o.ExitCode)
	default:
		failure.Message = "it was ended by " + o.Signal
	}
	return failure
}

// brief returns the start of an instruction, on one line.
func brief(step dockerfile.Step) string {
	const most = 200
	text := []rune(strings.Join(strings.Fields(step.Text), " "))
	if len(text) > most {
		return string(text[:most]) + "..."
	}
	return string(text)
}
