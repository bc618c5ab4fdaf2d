package schema

import (
	"cmp"
	"slices"
)

// Compare says how a case's output is held against what it expects.
type Compare string

// The comparisons. An empty Compare means CompareTokens.
const (
	// CompareTokens splits both at white space.
	CompareTokens Compare = "tokens"
	// CompareLines ignores white space at the end of a line, and blank lines at the end.
	CompareLines Compare = "lines"
	// CompareExact ignores nothing.
	CompareExact Compare = "exact"
)

// Checker is a program that judges the output of each case, in a sandbox of its own.
// Its arguments name three files: the input, the output and the expected output.
// It exits with 0 to accept, and with 1 or 2 to reject.
type Checker struct {
	Code     string      `json:"code"`
	Language Language    `json:"language,omitempty"`
	Files    []InputFile `json:"files,omitempty"`
	// Limits bound each of its runs.
	Limits Limits `json:"limits,omitzero"`
}

// Difference is where an output first parts from what was expected.
type Difference struct {
	// Line counts the output's lines from 1.
	Line int64 `json:"line"`
	// Token counts its tokens from 1, under CompareTokens.
	Token int64 `json:"token,omitempty"`
	// Expected and Got show the token or the line, or a long one's part around
	// the difference. Each is empty if its side had ended.
	Expected string `json:"expected"`
	Got      string `json:"got"`
}

// TestStatus is how one test of a test suite ended.
type TestStatus string

// The ends of a test.
const (
	TestPassed TestStatus = "passed"
	TestFailed TestStatus = "failed"
	// TestError means that it could not be collected, set up or torn down.
	TestError   TestStatus = "error"
	TestSkipped TestStatus = "skipped"
)

// Test is one test's outcome, as its test runner reported it.
type Test struct {
	Name string `json:"name"`
	// Suite is its module, and its class if it has one.
	Suite   string     `json:"suite,omitempty"`
	Status  TestStatus `json:"status"`
	Message string     `json:"message,omitempty"`
	WallMS  float64    `json:"wall_ms"`
}

// Expects returns the output that is right, or false if the case names none.
func (c Case) Expects() ([]byte, bool) {
	if c.Expected != nil {
		return []byte(*c.Expected), true
	}
	return c.ExpectedBytes, c.ExpectedBytes != nil
}

func (c Case) hasExpected() bool { return c.Expected != nil || c.ExpectedBytes != nil }

// Grades reports whether a request judges its cases, or stops at a failure.
func (r Request) Grades() bool {
	return r.Checker != nil || r.StopOnFailure || slices.ContainsFunc(r.Cases, Case.hasExpected)
}

func (r Request) checkGrading() *Error {
	for i, c := range r.Cases {
		if c.Expected != nil && c.ExpectedBytes != nil {
			return invalid(index("cases", i)+".expected_base64", "is set along with expected; keep one of them")
		}
	}
	compares := "compare"
	if r.Compare == "" {
		compares = "tolerance"
	}
	switch tuned := r.Compare != "" || r.Tolerance != 0; {
	case r.Cases == nil && r.Checker != nil:
		return invalid("checker", "judges the outputs of cases; add cases, or remove it")
	case r.Cases == nil && r.StopOnFailure:
		return invalid("stop_on_failure", "applies to cases; add cases, or remove it")
	case tuned && r.Checker != nil:
		return invalid(compares, "is set along with checker, which alone would decide; keep one of them")
	case tuned && !slices.ContainsFunc(r.Cases, Case.hasExpected):
		return invalid(compares, "has nothing to compare with; give cases, each with its expected output")
	}
	if err := checkChoice("compare", r.Compare, []Compare{CompareTokens, CompareLines, CompareExact}); err != nil {
		return err
	}
	if r.Tolerance != 0 && cmp.Or(r.Compare, CompareTokens) != CompareTokens {
		return invalid("tolerance", `applies only to "compare": "tokens"; remove one of them`)
	}
	return cmp.Or(checkSet("", "tolerance", r.Tolerance), r.Checker.check())
}

func (c *Checker) check() *Error {
	if c == nil {
		return nil
	}
	if c.Code == "" {
		return invalid("checker.code", "is empty, which would accept every output; give the program that judges them")
	}
	return cmp.Or(checkLanguage("checker.language", c.Language), checkFilesAt("checker.files", c.Files, c.Language.FileName()), c.Limits.check("checker.limits."))
}
