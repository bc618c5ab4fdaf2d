package engine

import (
	"context"
	"errors"
	"slices"

	memory "github.com/sandfleet/sandfleet/internal/budget"
	"github.com/sandfleet/sandfleet/schema"
)

// mostCheckedBytes bounds an output that a checker is to see, which the worker holds until then.
const mostCheckedBytes = 64 << 20

// checkerFiles are a checker's arguments, in testlib's order.
var checkerFiles = []string{"/tmp/input", "/tmp/output", "/tmp/expected"}

// neverRan names the exceptions of a Python checker that is itself broken.
var neverRan = []string{"SyntaxError", "IndentationError", "TabError", "ImportError", "ModuleNotFoundError", "NameError"}

// prepareChecker returns nil for a job that has none. A checker gets the bare image, and no network.
func (a *attempt) prepareChecker(ctx context.Context) (*runner, *schema.Outcome, error) {
	checker := a.job.Request.Checker
	if checker == nil {
		return nil, nil, nil
	}
	x := execution{
		request: schema.Request{Code: checker.Code, Language: checker.Language, Files: checker.Files, Args: checkerFiles},
		limits:  checker.Limits.Or(schema.DefaultCheckerLimits()), budget: a.budget, waited: &a.waited, part: "checker.",
	}
	x, compiled, err := a.prepare(ctx, x, place{})
	if refusal, refused := errors.AsType[*schema.Error](err); refused {
		compiled, err = &schema.Outcome{}, nil
		fail(compiled, "%.200s", refusal.Message)
	}
	spec := a.engine.spec(templateFor(x.request, a.engine.image.Runtime.Preload...), x.limits, false, false)
	return &runner{attempt: a, execution: x, place: place{spec: spec}}, compiled, err
}

// runChecked runs a case, and then has the checker judge an output that ended well.
func runChecked(ctx context.Context, program, checker *runner, x execution, input schema.Case) (schema.Outcome, error) {
	output := newBoundedBuffer(ctx, mostCheckedBytes)
	defer output.close()
	x.stdout = output
	outcome, err := program.run(ctx, x)
	if err != nil || outcome.Status != schema.StatusOK {
		return outcome, err
	}
	if output.over {
		outcome.Status = schema.StatusWrongAnswer
		note(&outcome, "the output is over the %d MiB that a checker is given", mostCheckedBytes>>20)
		return outcome, nil
	}
	printed, err := output.bytes(ctx)
	if err != nil {
		return outcome, err
	}
	defer memory.Of(ctx).Give(int64(len(printed)))
	check := checker.execution
	expected, _ := input.Expects()
	check.index, check.part = x.index, x.part+check.part
	check.request.Files = append(slices.Clip(check.request.Files),
		schema.InputFile{Path: checkerFiles[0], Text: input.Stdin, Bytes: input.StdinBytes},
		schema.InputFile{Path: checkerFiles[1], Bytes: printed},
		schema.InputFile{Path: checkerFiles[2], Bytes: expected})
	judged, err := checker.run(ctx, check)
	if refusal, refused := errors.AsType[*schema.Error](err); refused {
		fail(&judged, "%.200s", refusal.Message)
		err = nil
	}
	outcome.Status, outcome.Checker = ruling(judged), &judged
	return outcome, err
}

func ruling(checker schema.Outcome) schema.Status {
	switch {
	case checker.Status == schema.StatusOK:
		return schema.StatusOK
	case checker.Status != schema.StatusError || checker.ExitCode == nil || *checker.ExitCode > 2:
		return schema.StatusCheckerError
	case checker.Exception != nil && slices.Contains(neverRan, checker.Exception.Name):
		return schema.StatusCheckerError
	}
	return schema.StatusWrongAnswer
}
