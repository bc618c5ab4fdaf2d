package engine

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/sandfleet/sandfleet/schema"
	"github.com/sandfleet/sandfleet/worker/internal/grade"
)

const mostReportBytes = 16 << 20

// readReport adds a suite's tests to its outcome. Code under test can exit with 0
// whenever it likes, so a suite is ok only if its report says so too.
func (x execution) readReport(ctx context.Context, outcome *schema.Outcome) error {
	report := newBoundedBuffer(ctx, mostReportBytes)
	defer report.close()
	err := x.box.agent.Files(x.request.User).Read(ctx, x.report, 0, mostReportBytes+1, report)
	if _, missing := errors.AsType[*schema.Error](err); err != nil && !missing && !report.over {
		return fmt.Errorf("read the report of the tests: %w", err)
	}
	text, err := report.bytes(ctx)
	if err != nil {
		return err
	}
	tests, unreadable := grade.Tests(text)
	has := func(status schema.TestStatus) bool {
		return slices.ContainsFunc(tests, func(test schema.Test) bool { return test.Status == status })
	}
	switch {
	case outcome.Status != schema.StatusOK:
	case report.over || errors.Is(unreadable, grade.ErrTooManyTests):
		fail(outcome, "the report is over %d MiB or %d tests; run fewer at once", mostReportBytes>>20, grade.MostTests)
	case unreadable != nil || len(tests) == 0:
		fail(outcome, "the program exited with code 0 before any test was reported")
	case has(schema.TestFailed) || has(schema.TestError):
		fail(outcome, "the program exited with code 0, but a test failed or was cut short")
	case !has(schema.TestPassed):
		fail(outcome, "the program exited with code 0, but every test was skipped")
	}
	for i, test := range tests {
		if !x.budget.spend(encodedSize(test.Name) + encodedSize(test.Suite) + encodedSize(test.Message) + 2*fieldOverhead) {
			x.budget.omit(x.part + fmt.Sprintf("tests[%d:]", i))
			break
		}
		outcome.Tests = append(outcome.Tests, test)
	}
	return nil
}
