package schema

import (
	"fmt"
	"strconv"
)

const (
	// DefaultQueueTimeoutMS is how long a job waits for a worker unless it says otherwise.
	DefaultQueueTimeoutMS = 600_000
	// MaxCases bounds the cases of one job.
	MaxCases = 1000
	// MaxForks bounds the copies that one fork makes.
	MaxForks = 100
	// MaxWaitMS bounds the wait of one Reading.
	MaxWaitMS = 30_000
)

const (
	weekMS = 7 * 24 * 3600 * 1000

	// Linux passes no single argument or variable over 128 KiB, terminator
	// included, and 2 MiB in all. Half of that is left for the sandbox's own.
	maxExecString = 128<<10 - 1
	maxExecTotal  = 1 << 20

	maxPathBytes     = 1024
	maxFileNameBytes = 255
	maxNameBytes     = 128
	maxLabelBytes    = 256
	maxKeyBytes      = 512
	maxMetadataBytes = 16 << 10
)

type span struct{ min, max float64 }

// spans bounds each number of a request, by its JSON name.
var spans = map[string]span{
	"timeout_ms":       {1, weekMS},
	"cpu_ms":           {1, weekMS},
	"cpus":             {0.01, 1024},
	"memory_mb":        {1, 1 << 20},
	"processes":        {1, 1 << 16},
	"disk_mb":          {1, 1 << 20},
	"output_bytes":     {1, MaxBodyBytes},
	"queue_timeout_ms": {1, weekMS},
	"idle_timeout_ms":  {1, weekMS},
	"lifetime_ms":      {1, weekMS},

	"tolerance":         {0, 1e18},
	"snapshot_every_ms": {100, weekMS},
	"count":             {1, MaxForks},
	"concurrency":       {1, MaxBatch},

	"pause_after_ms": {1, weekMS},
	"wait_ms":        {0, MaxWaitMS},
	"rows":           {1, 1<<16 - 1},
	"cols":           {1, 1<<16 - 1},
	"port":           {1, 1<<16 - 1},
}

// counts bounds each list and map of a request, by its JSON name.
var counts = map[string]struct {
	max int
	fix string
}{
	"args":     {4096, "pass the rest through stdin or a file"},
	"command":  {4096, "pass the rest through stdin or a file"},
	"env":      {1024, "pass the rest in a file"},
	"files":    {4096, "send an archive and unpack it in the program"},
	"collect":  {256, "use fewer, wider globs"},
	"fetch":    {256, "pack them in an archive"},
	"cases":    {MaxCases, "split them over several requests"},
	"labels":   {32, "keep the rest on your side"},
	"metadata": {64, "keep the rest on your side"},

	"executions": {MaxBatch, "split them over several batches"},

	"allow": {256, "use wider patterns or ranges"},
	"deny":  {256, "use wider patterns or ranges"},

	"build_args": {1024, "pass the rest in a file"},
	"context":    {250, "pack the files in fewer layers"},
	"preload":    {256, "name only the slowest to import"},
}

// checkSpan refuses a value outside the span of the number called name.
func checkSpan(field, name string, value float64) *Error {
	s, bounded := spans[name]
	if !bounded || value >= s.min && value <= s.max {
		return nil
	}
	orDefault := ", or leave it out for the default"
	if name == "port" || name == "rows" || name == "cols" {
		orDefault = ""
	}
	return invalid(field, "is %s; use a value from %s to %s%s", number(value), number(s.min), number(s.max), orDefault)
}

// checkSet is checkSpan for a Go value, in which zero means unset.
func checkSet[T int64 | float64](prefix, name string, value T) *Error {
	if value == 0 {
		return nil
	}
	return checkSpan(prefix+name, name, float64(value))
}

// checkCount refuses too many entries in the list or map called name.
func checkCount(field, name string, n int) *Error {
	if c, bounded := counts[name]; bounded && n > c.max {
		return invalid(field, "has more than %d entries; %s", c.max, c.fix)
	}
	return nil
}

// invalid returns a refusal whose message begins with the field's path.
func invalid(field, format string, args ...any) *Error {
	subject := field
	if field == "" {
		subject = "the body"
	}
	return &Error{Code: CodeInvalidRequest, Field: field, Message: subject + " " + fmt.Sprintf(format, args...)}
}

// first returns the first refusal as an error, or a plain nil.
func first(refusals ...*Error) error {
	for _, refusal := range refusals {
		if refusal != nil {
			return refusal
		}
	}
	return nil
}

func number(v float64) string {
	if v > 1e15 || v < -1e15 || v != 0 && v > -1e-6 && v < 1e-6 {
		return strconv.FormatFloat(v, 'g', -1, 64)
	}
	return strconv.FormatFloat(v, 'f', -1, 64)
}

// quote shows a caller's text in a message, escaped and cut short.
func quote(text string) string {
	const most = 120
	if len(text) > most {
		return fmt.Sprintf("%.*q...", most/2, text)
	}
	return strconv.Quote(text)
}

func index(field string, i int) string { return field + "[" + strconv.Itoa(i) + "]" }

// member returns the path of a key, which may be the caller's text, in an object.
func member(field, key string) string {
	if !namePattern.MatchString(key) || len(key) > maxNameBytes {
		key = quote(key)
	}
	return join(field, key)
}

// join is member for a key that is one of this package's.
func join(field, key string) string {
	if field == "" {
		return key
	}
	return field + "." + key
}
