package runcmd

import (
	"cmp"
	"fmt"

	"golang.org/x/sys/unix"

	"github.com/sandfleet/sandfleet/schema"
)

// Exit codes for what is not the program's own exit, as timeout(1) and shells have them.
const (
	ExitTimeout     = 124
	ExitFailed      = 125
	ExitNotCompiled = 126
	ExitInterrupted = 128 + 2
	ExitBrokenPipe  = 128 + 13
)

// Verdict returns the exit code that stands for a result, and a sentence to
// explain it unless the program exited by itself.
func Verdict(res schema.Result) (code int, why string) {
	switch res.Status {
	case schema.StatusTimeout:
		return ExitTimeout, "timeout: the program ran out of time; raise --timeout"
	case schema.StatusCPULimit:
		return 128 + int(unix.SIGXCPU), "cpu_limit: the program ran out of processor time; raise --cpu-time"
	case schema.StatusMemoryLimit:
		return 128 + int(unix.SIGKILL), "memory_limit: the program ran out of memory; raise --memory-mb"
	case schema.StatusCompileError:
		if res.Compile != nil && res.Compile.Status != schema.StatusError {
			return ExitNotCompiled, fmt.Sprintf("compile_error: the compiler ended as %s; raise --compile-timeout or --compile-memory-mb", res.Compile.Status)
		}
		return ExitNotCompiled, "compile_error: the program did not compile"
	case schema.StatusCanceled:
		return ExitInterrupted, "canceled"
	case schema.StatusOK:
		return 0, ""
	}
	switch {
	case res.Signal != "":
		return 128 + int(unix.SignalNum(res.Signal)), "the program was ended by " + res.Signal
	case res.ExitCode != nil:
		return max(*res.ExitCode, 1), "" // A suite that exits with 0 can still have failed.
	default:
		return ExitFailed, fmt.Sprintf("%s: %s", res.Status, cmp.Or(res.Reason, "the fleet could not run the program; see `sandfleet status`"))
	}
}
