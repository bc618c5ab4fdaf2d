// Package verdict puts a result into words, for callers that read no fields.
package verdict

import (
	"fmt"
	"strings"

	"github.com/sandfleet/sandfleet/schema"
)

// Sentence says how a run ended, and whether a session's variables survived
// its being stopped. It is empty for a run that went well.
func Sentence(result schema.Result) string {
	sentence := ending(result)
	switch {
	case result.StateKept == nil:
	case !*result.StateKept:
		sentence += " All variables were lost; files are kept."
	case result.Status != schema.StatusOK && result.Status != schema.StatusError:
		sentence += " Variables and files are kept."
	}
	return strings.TrimSpace(sentence)
}

func ending(result schema.Result) string {
	switch {
	case result.Status == schema.StatusOK:
		return ""
	case result.Status == schema.StatusTimeout:
		return fmt.Sprintf("The code was stopped at its time limit, after %.1f s.", result.Usage.WallMS/1000)
	case result.Status == schema.StatusCPULimit:
		return "The code was stopped at its limit of processor time."
	case result.Status == schema.StatusMemoryLimit:
		return "The code ran out of memory."
	case result.Status == schema.StatusCompileError:
		return "The code did not compile." + compilerEnding(result.Compile)
	case result.Status == schema.StatusWrongAnswer:
		return "The code gave a wrong answer."
	case result.Status != schema.StatusError:
		return strings.TrimSpace(fmt.Sprintf("The run ended as %s, through no fault of the code. %s", result.Status, result.Reason))
	case result.Exception != nil:
		return "The code raised " + result.Exception.Name + "."
	case result.ExitCode != nil:
		return fmt.Sprintf("The code exited with status %d.", *result.ExitCode)
	default:
		return "The code was ended by " + result.Signal + "."
	}
}

func compilerEnding(compile *schema.Outcome) string {
	if compile == nil || compile.Status == schema.StatusError {
		return ""
	}
	return fmt.Sprintf(" The compiler ended as %s.", compile.Status)
}

// CompilerOutput returns what the compiler said of code that did not compile, and otherwise nothing.
func CompilerOutput(result schema.Result) string {
	if result.Status != schema.StatusCompileError || result.Compile == nil {
		return ""
	}
	return result.Compile.Stdout + result.Compile.Stderr
}

// LeftOut names what a result lacks for reasons of size. It is empty for a
// whole result.
func LeftOut(result schema.Result) string {
	var parts []string
	if result.StdoutDroppedBytes > 0 {
		parts = append(parts, fmt.Sprintf("%d bytes in the middle of stdout", result.StdoutDroppedBytes))
	}
	if result.StderrDroppedBytes > 0 {
		parts = append(parts, fmt.Sprintf("%d bytes in the middle of stderr", result.StderrDroppedBytes))
	}
	if parts = append(parts, result.Omitted...); len(parts) == 0 {
		return ""
	}
	return "Left out for size: " + strings.Join(parts, ", ") + "."
}
