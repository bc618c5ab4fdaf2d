package workload

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/sandfleet/sandfleet/schema"
)

// Kind is how a job turned out.
type Kind string

const (
	// Correct means the answer is the expected one.
	Correct Kind = "correct"
	// Wrong means the fleet gave a result, but not the expected one.
	Wrong Kind = "wrong"
	// Lost means no answer came, or one that says the program never finished.
	Lost Kind = "lost"
	// Refused means the fleet would not take the job.
	Refused Kind = "refused"
)

// Answer is what came back for a job: the result's JSON, or an error.
type Answer struct {
	Body           json.RawMessage
	Err            error
	Sent, Received time.Time
}

// Verdict is the judgement of one answer.
type Verdict struct {
	Kind Kind
	// Problem is empty for a correct answer.
	Problem string
	// Tier is where the job ran, or else where it was sent.
	Tier schema.Tier
	// Timing is nil unless a program ran.
	Timing *schema.Timing
}

// Judge compares an answer with what the job's case expects.
func (j Job) Judge(a Answer) Verdict {
	if refusal, ok := errors.AsType[*schema.Error](a.Err); ok {
		return j.judgeRefusal(a, refusal)
	}
	if a.Err != nil {
		return Verdict{Kind: Lost, Problem: "no answer: " + a.Err.Error(), Tier: j.Tier}
	}
	var result object
	if err := json.Unmarshal(a.Body, &result); err != nil {
		return Verdict{Kind: Wrong, Problem: fmt.Sprintf("not a result: %.200q", a.Body), Tier: j.Tier}
	}
	v := Verdict{Kind: Correct, Tier: cmp.Or(get[schema.Tier](result, "tier"), j.Tier)}
	status := get[schema.Status](result, "status")
	if unfinished(status) && status != j.expect.status {
		v.Kind, v.Problem = Lost, strings.TrimSuffix(fmt.Sprintf("status %s: %s", status, get[string](result, "reason")), ": ")
		return v
	}
	v.Timing = get[*schema.Timing](result, "timing")
	switch {
	case j.expect.http != http.StatusOK:
		v.Problem = fmt.Sprintf("the job ran, want HTTP %d", j.expect.http)
	case j.Tier != "" && v.Tier != j.Tier:
		v.Problem = fmt.Sprintf("ran on tier %q, want %s", v.Tier, j.Tier)
	default:
		v.Problem = j.problem(a, result)
	}
	if v.Problem != "" {
		v.Kind = Wrong
		if stderr := get[string](result, "stderr"); stderr != "" {
			v.Problem += fmt.Sprintf("; stderr ends %q", stderr[max(0, len(stderr)-200):])
		}
	}
	return v
}

func unfinished(s schema.Status) bool {
	return !s.Final() || s == schema.StatusLost || s == schema.StatusExpired || s == schema.StatusCanceled
}

func (j Job) judgeRefusal(a Answer, refusal *schema.Error) Verdict {
	if code := refusal.Code.HTTPStatus(); code != j.expect.http {
		return Verdict{Kind: Refused, Problem: fmt.Sprintf("%d %.40s: %.300q", code, refusal.Code, refusal.Message), Tier: j.Tier}
	}
	if problem := j.problem(a, object{"error": encode(refusal)}); problem != "" {
		return Verdict{Kind: Wrong, Problem: problem, Tier: j.Tier}
	}
	return Verdict{Kind: Correct, Tier: j.Tier}
}

func (j Job) problem(a Answer, answer object) string {
	for _, check := range j.expect.checks {
		if problem := check(answer); problem != "" {
			return problem
		}
	}
	if took := a.Received.Sub(a.Sent); j.within > 0 && took > j.within {
		return fmt.Sprintf("within_ms: took %v, want at most %v", took.Round(time.Millisecond), j.within)
	}
	if j.expect.clock && !showsTime(get[string](answer, "stdout"), a) {
		return mismatch("clock", strconv.FormatInt(a.Sent.Unix(), 10), get[string](answer, "stdout"))
	}
	if j.expect.distinct {
		stdout := get[string](answer, "stdout")
		if _, again := j.printed.LoadOrStore(stdout, nil); again {
			return fmt.Sprintf("distinct: two of %d runs printed %.200q", j.expect.runs, stdout)
		}
	}
	return ""
}

// showsTime allows a second either way for clocks that differ.
func showsTime(stdout string, a Answer) bool {
	seconds, err := strconv.ParseFloat(strings.TrimSpace(stdout), 64)
	return err == nil && float64(a.Sent.UnixMilli())/1000-1 <= seconds && seconds <= float64(a.Received.UnixMilli())/1000+1
}
