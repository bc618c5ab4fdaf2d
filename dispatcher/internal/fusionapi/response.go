package fusionapi

import (
	"path"

	"golang.org/x/sys/unix"

	"github.com/sandfleet/sandfleet/internal/verdict"
	"github.com/sandfleet/sandfleet/schema"
)

// signalBase is what a shell adds to a signal's number to make an exit code.
const signalBase = 128

type response struct {
	Status  string `json:"status"`
	Message string `json:"message"`
	// Compile is always null: no supported language has that step.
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
	run := &commandResult{
		Status:      "Finished",
		WallSeconds: result.Usage.WallMS / 1000,
		CPUSeconds:  result.Usage.CPUMS / 1000,
		ReturnCode:  result.ExitCode,
		Stdout:      result.Stdout,
		Stderr:      result.Stderr,
	}
	answer := response{Status: "Failed", Run: run, Worker: result.Worker, Files: r.fetched(result.Files)}
	switch result.Status {
	case schema.StatusOK:
		answer.Status = "Success"
	case schema.StatusError:
		if result.ExitCode == nil {
			run.ReturnCode = new(signalBase + int(unix.SignalNum(result.Signal)))
		}
	case schema.StatusMemoryLimit:
		run.ReturnCode = new(signalBase + int(unix.SIGKILL))
	case schema.StatusTimeout, schema.StatusCPULimit:
		run.Status, run.ReturnCode = "TimeLimitExceeded", nil
	default:
		return response{}, schema.Errorf(schema.CodeUnavailable, "%s", verdict.Sentence(result))
	}
	answer.Message = verdict.LeftOut(result)
	return answer, nil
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
