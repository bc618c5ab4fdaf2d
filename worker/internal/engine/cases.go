package engine

import (
	"context"
	"fmt"

	"github.com/sandfleet/sandfleet/schema"
	"github.com/sandfleet/sandfleet/worker/internal/grade"
)

// runCases runs the program on each input. The status is the first that is not ok.
func (a *attempt) runCases(ctx context.Context, program *runner, result *schema.Result) error {
	checker, compiled, err := a.prepareChecker(ctx)
	if failure := compileFailure(compiled, schema.StatusCheckerError); err != nil || failure != "" {
		result.Status, result.Checker = failure, compiled
		return err
	}
	defer checker.close()
	result.Status = schema.StatusOK
	for i := range a.job.Request.Cases {
		var outcome schema.Outcome
		if err = ctx.Err(); err == nil && result.Status != schema.StatusOK && a.job.Request.StopOnFailure {
			return nil
		} else if err == nil {
			outcome, err = a.runCase(ctx, program, checker, i)
		}
		if ctx.Err() != nil {
			outcome.Status, result.Status = schema.StatusCanceled, schema.StatusCanceled
		} else if err != nil {
			result.Cases = nil
			return err
		} else if result.Status == schema.StatusOK {
			result.Status = outcome.Status
		}
		result.Cases = append(result.Cases, outcome)
	}
	return nil
}

func (a *attempt) runCase(ctx context.Context, program, checker *runner, i int) (schema.Outcome, error) {
	req, x := a.job.Request, program.execution
	input := req.Cases[i]
	x.index, x.part = &i, fmt.Sprintf("cases[%d].", i)
	x.request.Stdin, x.request.StdinBytes = input.Stdin, input.StdinBytes
	if input.Args != nil {
		x.request.Args = input.Args
	}
	if checker != nil {
		return runChecked(ctx, program, checker, x, input)
	}
	expected, compares := input.Expects()
	if !compares {
		return program.run(ctx, x)
	}
	comparison := grade.Compare(expected, req.Compare, req.Tolerance)
	x.stdout = comparison
	outcome, err := program.run(ctx, x)
	if difference := comparison.End(); outcome.Status == schema.StatusOK && difference != nil {
		outcome.Status = schema.StatusWrongAnswer
		if x.budget.spend(encodedSize(difference.Expected) + encodedSize(difference.Got) + 2*fieldOverhead) {
			outcome.Difference = difference
		} else {
			x.budget.omit(x.part + "difference")
		}
	}
	return outcome, err
}

// tally completes a batch's result with the cases that did not run, and its totals.
func tally(result *schema.Result, cases int) {
	unrun := schema.Outcome{Status: schema.StatusSkipped}
	if result.Status == schema.StatusCanceled {
		unrun.Status = schema.StatusCanceled
	}
	for len(result.Cases) < cases {
		result.Cases = append(result.Cases, unrun)
	}
	result.Passed = new(0)
	for _, c := range result.Cases {
		if c.Status == schema.StatusOK {
			*result.Passed++
		}
		result.Usage.WallMS += c.Usage.WallMS
		result.Usage.CPUMS += c.Usage.CPUMS
		result.Usage.PeakMemoryBytes = max(result.Usage.PeakMemoryBytes, c.Usage.PeakMemoryBytes)
	}
}
