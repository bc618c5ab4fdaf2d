package workload

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/sandfleet/sandfleet/schema"
)

func sourceOf(t *testing.T, corpus string, slow float64, tiers ...schema.Tier) *Source {
	t.Helper()
	cases, err := parseCorpus("test.jsonl", []byte(corpus))
	if err != nil {
		t.Fatal(err)
	}
	return NewSource(cases, tiers, slow)
}

func expecting(t *testing.T, expect string) *Source {
	return sourceOf(t, `{"request": {"code": ""}, "expect": {`+expect+`}}`, 1, schema.TierProcess)
}

// answer took two seconds, from the Unix time 1000.
func answer(fields string) Answer {
	body := `{"tier": "process", "status": "ok", ` + fields + `}`
	return Answer{Body: []byte(body), Sent: time.Unix(1000, 0), Received: time.Unix(1002, 0)}
}

func TestEachKindOfExpectationTellsRightFromWrong(t *testing.T) {
	for _, c := range []struct{ expect, right, wrong string }{
		{`"stdout": "a\n"`, `"stdout": "a\n"`, `"stdout": "a"`},
		{`"exit_code": 0`, `"exit_code": 0`, `"signal": "SIGKILL"`},
		{`"exit_code": null`, `"signal": "SIGKILL"`, `"exit_code": 0`},
		{`"signal": ""`, `"exit_code": 0`, `"signal": "SIGKILL"`},
		{`"attempt": 1.0`, `"attempt": 1`, `"attempt": 2`},
		{`"omitted": ["a"]`, `"omitted": ["a"]`, `"omitted": ["a", "b"]`},
		{`"stdout_has": "é\n"`, `"stdout": "caf\u00e9\n"`, `"stdout": "é"`},
		{`"stdout_has": ["a", "b"]`, `"stdout": "ba"`, `"stdout": "aa"`},
		{`"stdout_lacks": ["a", "b"]`, `"stdout": "c"`, `"stdout": "cb"`},
		{`"exception_lacks": "Key"`, `"stdout": ""`, `"exception": {"name": "KeyError"}`},
		{`"exception_has": "\"name\": \"E\", \"message\": \"<a>"`, `"exception":{"name":"E","message":"\u003ca\u003e"}`, `"stdout": ""`},
		{`"cases_has": "[{\"exit_code\": 0}, {"`, `"cases":[{"exit_code":0},{}]`, `"cases":[{"exit_code":0}]`},
		{`"files": {"a": "a\ufffdb"}`, `"files": [{"path": "a", "base64": "Yf9i"}]`, `"files": [{"path": "b", "base64": "Yf9i"}]`},
		{`"files": {}`, `"stdout": ""`, `"files": [{"path": "a", "base64": ""}]`},
		{`"dropped": true`, `"stdout_dropped_bytes": 1`, `"stderr_dropped_bytes": 1`},
		{`"dropped": false`, `"stdout": ""`, `"stdout_dropped_bytes": 1`},
		{`"clock": true`, `"stdout": "1001.5\n"`, `"stdout": "998.5\n"`},
		{`"clock": true`, `"stdout": "1002.9"`, `"stdout": "soon"`},
		{`"within_ms": 2000`, `"stdout": ""`, `"tier": "microvm"`},
	} {
		job := expecting(t, c.expect).Next()
		if v := job.Judge(answer(c.right)); v.Kind != Correct {
			t.Errorf("%s on %s: %+v", c.expect, c.right, v)
		}
		if v := job.Judge(answer(c.wrong)); v.Kind != Wrong || v.Problem == "" {
			t.Errorf("%s on %s: %+v", c.expect, c.wrong, v)
		}
	}
}

func TestWrongLostAndRefusedAreToldApart(t *testing.T) {
	invalid := Answer{Err: schema.Errorf(schema.CodeInvalidRequest, "did you mean timeout_ms?")}
	for _, c := range []struct {
		expect string
		answer Answer
		want   Kind
	}{
		{``, answer(`"status": "lost"`), Lost},
		{``, answer(`"status": "expired"`), Lost},
		{``, answer(`"status": "queued"`), Lost},
		{``, Answer{Err: errors.New("connection reset")}, Lost},
		{`"status": "expired"`, answer(`"status": "expired"`), Correct},
		{`"status": "ok"`, answer(`"status": "timeout"`), Wrong},
		{`"within_ms": 1999`, answer(`"stdout": ""`), Wrong},
		{``, Answer{Body: []byte("<html>")}, Wrong},
		{``, Answer{Err: schema.Errorf(schema.CodeQueueFull, "full")}, Refused},
		{``, invalid, Refused},
		{`"http": 400, "error_has": "timeout_ms"`, invalid, Correct},
		{`"http": 400, "error_has": "cpus"`, invalid, Wrong},
		{`"http": 400`, answer(`"stdout": ""`), Wrong},
	} {
		if v := expecting(t, c.expect).Next().Judge(c.answer); v.Kind != c.want {
			t.Errorf("%s on %s %v: %+v, want %s", c.expect, c.answer.Body, c.answer.Err, v, c.want)
		}
	}
}

func TestRunsMustDifferOnlyWithinOnePass(t *testing.T) {
	source := expecting(t, `"runs": 2, "distinct": true`)
	if source.Pass() != 2 {
		t.Errorf("a pass is %d jobs", source.Pass())
	}
	for i, want := range []Kind{Correct, Wrong, Correct, Wrong} {
		if v := source.Next().Judge(answer(`"stdout": "same"`)); v.Kind != want {
			t.Errorf("run %d: %+v, want %s", i, v, want)
		}
	}
}

func TestRequestIsSentAsWrittenButForRepeatSlowAndTier(t *testing.T) {
	source := sourceOf(t, `
		{"request": {"limits": {"timeout_ms": 100, "typo": 1}}, "repeat": {"stdin": ["ab", 2]}, "expect": {"within_ms": 200}}
		{"request": {"tier": "microvm"}, "expect": {}}`, 10, schema.TierProcess)
	stretched := source.Next()
	if want := `{"limits":{"timeout_ms":1000,"typo":1},"stdin":"abab","tier":"process"}`; string(stretched.Body) != want {
		t.Errorf("sent %s, want %s", stretched.Body, want)
	}
	if v := stretched.Judge(answer(`"stdout": ""`)); v.Kind != Correct {
		t.Errorf("within_ms was not stretched: %+v", v)
	}
	if got, want := string(source.Next().Body), `{"limits":{"timeout_ms":300000},"tier":"microvm"}`; got != want {
		t.Errorf("sent %s, want %s", got, want)
	}
}

func TestMixesKeepTheirWeightsAndMeetEachOther(t *testing.T) {
	cases, err := Builtin("trivial=3", "plot")
	if err != nil {
		t.Fatal(err)
	}
	tiers, err := Mix([]string{"process=3", "microvm"}, schema.Tiers())
	if err != nil {
		t.Fatal(err)
	}
	source, seen := NewSource(cases, tiers, 1), map[string]int{}
	for range 400 {
		job := source.Next()
		seen[job.Name]++
		seen[string(job.Tier)]++
		seen[job.Name+" "+string(job.Tier)]++
	}
	if seen["plot"] != 100 || seen["microvm"] != 100 || seen["plot microvm"] == 0 || seen["plot process"] == 0 {
		t.Errorf("dealt %v", seen)
	}
	for item, want := range map[string]string{"plots": "choose from", "plot=0": "whole number", "plot=": "whole number"} {
		if _, err := Builtin(item); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: %v", item, err)
		}
	}
}
