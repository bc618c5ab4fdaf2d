package schema

import "encoding/json"

// Status is where an execution stands, or how it ended.
type Status string

const (
	// StatusQueued means the job is durable and waits for a worker.
	StatusQueued Status = "queued"
	// StatusRunning means a worker has the job.
	StatusRunning Status = "running"

	// StatusOK means the program exited with code 0.
	StatusOK Status = "ok"
	// StatusError means the program exited with another code, or by a signal.
	StatusError Status = "error"
	// StatusTimeout means the program passed its wall time.
	StatusTimeout Status = "timeout"
	// StatusCPULimit means the program passed its processor time.
	StatusCPULimit Status = "cpu_limit"
	// StatusMemoryLimit means the program passed its memory.
	StatusMemoryLimit Status = "memory_limit"
	// StatusCompileError means the program did not compile. Result.Compile says why.
	StatusCompileError Status = "compile_error"
	// StatusWrongAnswer means the program exited with code 0, and its output is not right.
	StatusWrongAnswer Status = "wrong_answer"
	// StatusSkipped means a case did not run, because of an earlier failure.
	StatusSkipped Status = "skipped"
	// StatusCheckerError means the checker gave no verdict. That says nothing of the program.
	StatusCheckerError Status = "checker_error"

	// StatusCanceled means a caller ended the job.
	StatusCanceled Status = "canceled"
	// StatusExpired means no worker started the job within its queue timeout.
	StatusExpired Status = "expired"
	// StatusLost means the platform failed and may not try again.
	StatusLost Status = "lost"
)

// Final reports whether an execution with this status has ended.
func (s Status) Final() bool { return s != StatusQueued && s != StatusRunning }

// Result is the answer to a Request.
type Result struct {
	ID   string `json:"id"`
	Tier Tier   `json:"tier,omitempty"`
	// Isolation is what really walled the program in, such as "namespaces".
	Isolation string `json:"isolation,omitempty"`
	Worker    string `json:"worker,omitempty"`
	Attempt   int    `json:"attempt,omitempty"`
	TraceID   string `json:"trace_id,omitempty"`

	Outcome
	// Reason explains a status that is not the program's doing.
	Reason string `json:"reason,omitempty"`
	Timing Timing `json:"timing,omitzero"`
	// Cases has an outcome for each case of the request, in order.
	Cases []Outcome `json:"cases,omitempty"`
	// Omitted names each part left out to keep the result within MaxBodyBytes.
	Omitted []string `json:"omitted,omitempty"`
	// StateKept tells, for a session's cell, whether its variables survived.
	StateKept *bool `json:"state_kept,omitempty"`
	// ExecutionCount numbers a cell among those of its interpreter, from 1.
	ExecutionCount int `json:"execution_count,omitempty"`
	// SizeBytes is set only on a NATS reply that is too large for one message.
	// It is the length of the whole JSON, which the read subject serves.
	SizeBytes int64 `json:"size_bytes,omitempty"`
	// Restored is set on a session's results after its worker died, until one has reached its caller.
	Restored *Restored `json:"restored,omitempty"`
	// ImageDigest is that of the catalogue's image to which the job was pinned.
	ImageDigest string `json:"image_digest,omitempty"`
	// ImageChanged is set if it ran on a snapshot's files, over another build of the snapshot's image.
	ImageChanged bool `json:"image_changed,omitempty"`
	// Labels are those of the job's request.
	Labels map[string]string `json:"labels,omitempty"`
	// Compile is what the compiler did, in a language that has one.
	Compile *Outcome `json:"compile,omitempty"`
	// Passed counts the cases that are ok, in a job that was started.
	Passed *int `json:"passed,omitempty"`
}

// Outcome is what one run of a program did.
type Outcome struct {
	Status Status `json:"status"`
	// ExitCode is nil when the program did not exit by itself.
	ExitCode *int `json:"exit_code,omitempty"`
	// Signal names what ended the program, such as "SIGSEGV".
	Signal string `json:"signal,omitempty"`

	// Stdout and Stderr show invalid bytes as U+FFFD. Only then are
	// StdoutBytes and StderrBytes set, to the exact bytes.
	Stdout      string `json:"stdout"`
	Stderr      string `json:"stderr"`
	StdoutBytes []byte `json:"stdout_base64,omitempty"`
	StderrBytes []byte `json:"stderr_base64,omitempty"`
	// The dropped bytes lay between the head and the tail that were kept.
	StdoutDroppedBytes int64 `json:"stdout_dropped_bytes,omitempty"`
	StderrDroppedBytes int64 `json:"stderr_dropped_bytes,omitempty"`

	Exception *Exception `json:"exception,omitempty"`
	Outputs   []Output   `json:"outputs,omitempty"`
	Files     []File     `json:"files,omitempty"`
	Usage     Usage      `json:"usage,omitzero"`

	// Difference is set for a wrong answer that a comparison found.
	Difference *Difference `json:"difference,omitempty"`
	// Checker is what the checker did with a case, or on the result itself, why it did not compile.
	Checker *Outcome `json:"checker,omitempty"`
	// Tests has each test of a test suite.
	Tests []Test `json:"tests,omitempty"`
}

// Exception describes an uncaught Python exception.
type Exception struct {
	Name      string `json:"name"`
	Message   string `json:"message"`
	Traceback string `json:"traceback"`
}

// Output is one rich value, keyed by MIME type. Under a type that ends in "json" is
// any JSON; under every other a JSON string, in base64 for PNG, JPEG and PDF.
type Output map[string]json.RawMessage

// ChartType is the MIME type under which a cell's figure is described as data.
const ChartType = "application/vnd.sandfleet.chart+json"

// Text returns the string stored under a MIME type, or "" if there is none.
func (o Output) Text(mime string) string {
	var text string
	if json.Unmarshal(o[mime], &text) != nil {
		return ""
	}
	return text
}

// File is a file collected from the working folder.
type File struct {
	Path  string `json:"path"`
	Bytes []byte `json:"base64"`
}

// Usage is what a program consumed, as the kernel counted it.
type Usage struct {
	WallMS          float64 `json:"wall_ms"`
	CPUMS           float64 `json:"cpu_ms"`
	PeakMemoryBytes int64   `json:"peak_memory_bytes"`
}

// Timing splits a job's life into waiting for a worker, getting a sandbox,
// and running in it.
type Timing struct {
	QueueMS float64 `json:"queue_ms"`
	StartMS float64 `json:"start_ms"`
	RunMS   float64 `json:"run_ms"`
	// CPUWaitMS is the part of RunMS for which others kept its programs waiting for
	// a processor. That part does not count against their timeouts.
	CPUWaitMS float64 `json:"cpu_wait_ms,omitempty"`
}
