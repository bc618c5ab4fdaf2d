package fusionapi

import (
	"cmp"
	"maps"
	"math"
	"path"
	"regexp"
	"slices"
	"strings"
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
	// otherNames are those that differ from Sandfleet's in more than letter case.
	otherNames = map[string]schema.Language{"nodejs": schema.JavaScript, "js": schema.JavaScript, "ts": schema.TypeScript}
	// scratch matches the paths that any program can write.
	scratch   = regexp.MustCompile(`^(/home/user|/tmp|/dev/shm)/`)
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
	if r.Language == "" {
		return schema.Request{}, schema.Errorf(schema.CodeInvalidRequest, "language is missing: name one, such as python or cpp")
	}
	if r.RunTimeout <= 0 || r.CompileTimeout < 0 || max(r.RunTimeout, r.CompileTimeout) > maxTimeout {
		return schema.Request{}, schema.Errorf(schema.CodeInvalidRequest, "run_timeout and compile_timeout must be positive numbers of seconds, a day at most")
	}
	job := schema.Request{
		Code:     r.Code,
		Language: r.language(),
		Stdin:    r.Stdin,
		Limits: schema.Limits{
			TimeoutMS:   milliseconds(r.RunTimeout),
			MemoryMB:    max(r.MemoryMB, 0),
			OutputBytes: min(outputBytes, cmp.Or(ceiling.OutputBytes, outputBytes)),
		},
		QueueTimeoutMS: r.longestWait().Milliseconds(),
	}
	if job.Language.MayCompile() {
		asked := milliseconds(r.CompileTimeout)
		job.CompileLimits.TimeoutMS = min(asked, cmp.Or(ceiling.TimeoutMS, asked))
	}
	if code := strings.TrimLeft(r.Code, "\ufeff \t\r\n"); job.Language == schema.PHP {
		job.Code = "<?php " + strings.TrimPrefix(code, "<?php")
	}
	for _, name := range slices.Sorted(maps.Keys(r.Files)) {
		if content := r.Files[name]; content != nil {
			job.Files = append(job.Files, schema.InputFile{Path: path.Clean(name), Bytes: content})
		}
	}
	for _, name := range r.FetchFiles {
		if name = path.Clean(name); !path.IsAbs(name) {
			job.Collect = append(job.Collect, globSigns.ReplaceAllString(name, `\$0`))
			continue
		}
		// SandboxFusion's programs are root, so one may have written anywhere.
		if job.Fetch = append(job.Fetch, name); !scratch.MatchString(name) {
			job.User = schema.Root
		}
	}
	return job, nil
}

func (r request) language() schema.Language {
	name := strings.ToLower(r.Language)
	return cmp.Or(otherNames[name], schema.Language(name))
}

func milliseconds(seconds float64) int64 { return int64(math.Ceil(seconds * 1000)) }

// longestWait is how long the caller can be kept waiting.
func (r request) longestWait() time.Duration {
	return time.Duration((r.CompileTimeout+r.RunTimeout)*float64(time.Second)) + grace
}
