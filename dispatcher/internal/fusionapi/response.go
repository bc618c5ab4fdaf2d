package fusionapi

import (
	"cmp"
	"path"

	"golang.org/x/sys/unix"

	"github.com/sandfleet/sandfleet/internal/verdict"
	"github.com/sandfleet/sandfleet/schema"
)

// signalBase is what a shell adds to a signal's number to make an exit code.
const signalBase = 128

const finished = "Finished"

type response struct {
	Status  string            `json:"status"`
	Message string            `json:"message"`
	Compile *commandResult    `json:"compile_result"`
	Run     *commandResult    `json:"run_result"`
	Worker  string            `json:"executor_pod_name,omitempty"`
	Files   map[string][]byte `json:"files"`
}

type commandResult struct {
	Status      string  `json:"status"`
	WallSeconds float64 `json:"execution_time"`
	CPUSeconds  float64 `json:"cpu_time"`
	ReturnCode  *int    `json:"return_code"`
	Stdout      string  `json:"stdout"`
	Stderr      string  `json:"stderr"`
}

func sandboxError(message string) response {
	return response{Status: "SandboxError", Message: message, Files: map[string][]byte{}}
}

// answer translates a result. One that is not the program's doing is an error,
// so that it is never scored.
func (r request) answer(result schema.Result) (response, error) {
	answer := response{Status: "Failed", Message: verdict.LeftOut(result), Worker: result.Worker, Files: r.fetched(result.Files)}
	known := true
	if result.Compile != nil {
		answer.Compile, known = translate(*result.Compile)
	}
	if result.Status != schema.StatusCompileError {
		answer.Run, known = translate(result.Outcome)
	}
	if !known {
		return response{}, schema.Errorf(schema.CodeUnavailable, "%s", verdict.Sentence(result))
	}
	// SandboxFusion takes these two in one step.
	if language := r.language(); language == schema.TypeScript || language == schema.GoTest {
		answer.Run, answer.Compile = cmp.Or(answer.Run, answer.Compile), nil
	}
	if result.Status == schema.StatusOK {
		answer.Status = "Success"
	}
	return answer, nil
}

// translate returns false for an outcome that is not the program's doing.
func translate(o schema.Outcome) (*commandResult, bool) {
	run := &commandResult{
		Status: finished, WallSeconds: o.Usage.WallMS / 1000, CPUSeconds: o.Usage.CPUMS / 1000,
		ReturnCode: o.ExitCode, Stdout: o.Stdout, Stderr: o.Stderr,
	}
	switch o.Status {
	case schema.StatusOK:
	case schema.StatusError:
		if o.ExitCode == nil {
			run.ReturnCode = new(signalBase + int(unix.SignalNum(o.Signal)))
		} else if *o.ExitCode == 0 { // as a suite may, whose tests did not pass
			run.ReturnCode = new(1)
		}
	case schema.StatusMemoryLimit:
		run.ReturnCode = new(signalBase + int(unix.SIGKILL))
	case schema.StatusTimeout, schema.StatusCPULimit:
		run.Status, run.ReturnCode = "TimeLimitExceeded", nil
	default:
		return nil, false
	}
	return run, true
}

// fetched keys the collected files by the names that the caller used.
func (r request) fetched(collected []schema.File) map[string][]byte {
	byPath := map[string][]byte{}
	for _, file := range collected {
		byPath[file.Path] = append([]byte{}, file.Bytes...) // An empty file must not be null.
	}
	files := map[string][]byte{}
	for _, name := range r.FetchFiles {
		if content, ok := byPath[path.Clean(name)]; ok {
			files[name] = content
		}
	}
	return files
}
