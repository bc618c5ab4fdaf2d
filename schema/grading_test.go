package schema_test

import (
	"errors"
	"strings"
	"testing"

	"github.com/sandfleet/sandfleet/schema"
)

func TestGradingThatCannotBeMeantIsRefused(t *testing.T) {
	const graded = `"cases": [{"expected": ""}], `
	for body, field := range map[string]string{
		`"checker": {"code": "x"}`:                                                 "checker",
		`"stop_on_failure": true`:                                                  "stop_on_failure",
		`"cases": [{}], "compare": "lines"`:                                        "compare",
		`"tolerance": 0.1`:                                                         "tolerance",
		`"cases": [{"expected": "", "expected_base64": ""}]`:                       "cases[0].expected_base64",
		`"cases": [{"expected": 1}]`:                                               "cases[0].expected",
		`"compile_limits": {"memory_mb": 0}`:                                       "compile_limits.memory_mb",
		`"fetch": ["a"]`:                                                           "fetch[0]",
		`"language": "Java"`:                                                       "language",
		`"language": "cpp", "files": [{"path": "main.cpp"}]`:                       "files[0].path",
		graded + `"compare": "token"`:                                              "compare",
		graded + `"compare": "exact", "tolerance": 1`:                              "tolerance",
		graded + `"tolerance": -1`:                                                 "tolerance",
		graded + `"checker": {"code": "x"}, "tolerance": 1`:                        "tolerance",
		graded + `"checker": {"code": ""}`:                                         "checker.code",
		graded + `"checker": {"code": "x", "language": "c++"}`:                     "checker.language",
		graded + `"checker": {"code": "x", "files": [{"path": "../a"}]}`:           "checker.files[0].path",
		graded + `"checker": {"code": "x", "limits": {"timeout_ms": 99999999999}}`: "checker.limits.timeout_ms",
	} {
		_, err := schema.ParseRequest([]byte(`{"code": "", ` + body + "}"))
		if refusal, ok := errors.AsType[*schema.Error](err); !ok || refusal.Field != field || !strings.HasPrefix(refusal.Message, field) {
			t.Errorf("%s: got %v, want a refusal of %s", body, err, field)
		}
	}
}

func TestAnEmptyOutputCanBeExpected(t *testing.T) {
	req, err := schema.ParseRequest([]byte(`{"code": "", "cases": [{"expected": ""}, {"expected_base64": ""}, {"expected": null}]}`))
	if err != nil {
		t.Fatal(err)
	}
	for i, want := range []bool{true, true, false} {
		if _, got := req.Cases[i].Expects(); got != want {
			t.Errorf("case %d: got %t", i, got)
		}
	}
}
