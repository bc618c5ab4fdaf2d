package fusionapi

import (
	"cmp"
	"maps"
	"math"
	"path"
	"regexp"
	"slices"
	"time"

	"github.com/sandfleet/sandfleet/schema"
)

const (
	defaultTimeout = 10.0
	maxTimeout     = 24 * 60 * 60.0
	// verl hangs up 10 s after the sum of both timeouts, and does not try
	// again. The door answers within that, so that a retry stays possible.
	grace = 9 * time.Second
	// A grader compares all of stdout, so the usual cap would fail right answers.
	outputBytes = 16 << 20
)

var (
	languages = map[string]schema.Language{"python": schema.Python, "bash": schema.Bash, "nodejs": schema.JavaScript}
	globSigns = regexp.MustCompile(`[*?\[\]{}\\]`)
)

// request is the body of /run_code. Times are in seconds.
type request struct {
	Code           string            `json:"code"`
	Language       string            `json:"language"`
	Stdin          string            `json:"stdin"`
	CompileTimeout float64           `json:"compile_timeout"`
	RunTimeout     float64           `json:"run_timeout"`
	MemoryMB       int64             `json:"memory_limit_MB"`
	Files          map[string][]byte `json:"files"`
	FetchFiles     []string          `json:"fetch_files"`
}

// job translates the request for a tenant with the given ceilings.
func (r request) job(ceiling schema.Limits) (schema.Request, error) {
	language, ok := languages[r.Language]
	if !ok {
		return schema.Request{}, schema.Errorf(schema.CodeInvalidRequest, "language %q is not supported by Sandfleet: use python, bash or nodejs", r.Language)
	}
	if r.RunTimeout <= 0 || r.CompileTimeout < 0 || max(r.RunTimeout, r.CompileTimeout) > maxTimeout {
		return schema.Request{}, schema.Errorf(schema.CodeInvalidRequest, "run_timeout and compile_timeout must be positive numbers of seconds, a day at most")
	}
	job := schema.Request{
		Code:     r.Code,
		Language: language,
		Stdin:    r.Stdin,
		Limits: schema.Limits{
			TimeoutMS:   int64(math.Ceil(r.RunTimeout * 1000)),
			MemoryMB:    max(r.MemoryMB, 0),
			OutputBytes: min(outputBytes, cmp.Or(ceiling.OutputBytes, outputBytes)),
		},
		QueueTimeoutMS: r.longestWait().Milliseconds(),
	}
	for _, name := range slices.Sorted(maps.Keys(r.Files)) {
		if content := r.Files[name]; content != nil {
			job.Files = append(job.Files, schema.InputFile{Path: path.Clean(name), Bytes: content})
		}
	}
	for _, name := range r.FetchFiles {
		job.Collect = append(job.Collect, globSigns.ReplaceAllString(path.Clean(name), `\$0`))
	}
	return job, nil
}

// longestWait is how long the caller can be kept waiting.
func (r request) longestWait() time.Duration {
	return time.Duration((r.CompileTimeout+r.RunTimeout)*float64(time.Second)) + grace
}
