package schema

import (
	"cmp"
	"slices"
	"strings"
)

// CommandRequest asks for a process in a session, which outlives the call.
type CommandRequest struct {
	// Command is an executable and its arguments.
	Command []string          `json:"command"`
	Env     map[string]string `json:"env,omitempty"`
	Cwd     string            `json:"cwd,omitempty"`
	User    User              `json:"user,omitempty"`
	// OpenStdin keeps its standard input open, which is otherwise empty.
	OpenStdin bool `json:"open_stdin,omitempty"`
	// Terminal runs it in a terminal of this size. All of its output is then stdout.
	Terminal *TerminalSize `json:"terminal,omitempty"`
	// Tag is the caller's own.
	Tag string `json:"tag,omitempty"`
}

// TerminalSize counts characters.
type TerminalSize struct {
	Rows int `json:"rows"`
	Cols int `json:"cols"`
}

// Command describes a process that runs, or that ended lately.
type Command struct {
	// PID names it in calls, and is its id inside the sandbox.
	PID int `json:"pid"`
	CommandRequest
	// Exit is nil while it runs.
	Exit *Exit `json:"exit,omitempty"`
}

// Exit is how a command ended. It has one of the two.
type Exit struct {
	ExitCode *int   `json:"exit_code,omitempty"`
	Signal   string `json:"signal,omitempty"`
}

// Reading asks for the next part of a command's output, a watch's changes or a connection's
// bytes. Asking again from the same place does no harm.
type Reading struct {
	// From is the Next of an earlier answer. Empty is the start.
	From string `json:"from,omitempty"`
	// WaitMS is how long to wait if there is nothing yet. It is at most MaxWaitMS.
	WaitMS int64 `json:"wait_ms,omitempty"`
}

// CommandOutput is a part of what a command has printed.
type CommandOutput struct {
	// Events are stdout and stderr, in order.
	Events []Event `json:"events"`
	Next   string  `json:"next"`
	// Missed is set if output before these events was dropped, since nobody read it in time.
	Missed bool `json:"missed,omitempty"`
	// Exit is set once there is no more to read.
	Exit *Exit `json:"exit,omitempty"`
}

// Input is what a command or a connection is sent.
type Input struct {
	Text  string `json:"text,omitempty"`
	Bytes []byte `json:"base64,omitempty"`
	// Close ends the input afterwards. In a terminal it types Ctrl-D.
	Close bool `json:"close,omitempty"`
}

// Data returns the input's bytes, however they were given.
func (i Input) Data() []byte {
	if i.Text != "" {
		return []byte(i.Text)
	}
	return i.Bytes
}

// SignalRequest asks to signal a command's process group.
type SignalRequest struct {
	// Signal is a name, such as "SIGINT".
	Signal string `json:"signal"`
}

// signals has the names of Linux's, each at its number.
var signals = []string{
	1: "SIGHUP", "SIGINT", "SIGQUIT", "SIGILL", "SIGTRAP", "SIGABRT", "SIGBUS", "SIGFPE", "SIGKILL", "SIGUSR1", "SIGSEGV", "SIGUSR2",
	"SIGPIPE", "SIGALRM", "SIGTERM", "SIGSTKFLT", "SIGCHLD", "SIGCONT", "SIGSTOP", "SIGTSTP", "SIGTTIN", "SIGTTOU", "SIGURG", "SIGXCPU",
	"SIGXFSZ", "SIGVTALRM", "SIGPROF", "SIGWINCH", "SIGIO", "SIGPWR", "SIGSYS",
}

// SignalNumber returns the number that a signal has on Linux, or 0 for an unknown name.
// The name may be in either case, and may lack its SIG.
func SignalNumber(name string) int {
	return max(slices.Index(signals, "SIG"+strings.TrimPrefix(strings.ToUpper(name), "SIG")), 0)
}

// Validate returns an *Error for the request's first fault.
func (r CommandRequest) Validate() error {
	program := Request{Command: append([]string{}, r.Command...), Env: r.Env, Cwd: r.Cwd, User: r.User}
	err := cmp.Or(program.validateProgram(""), first(checkText("tag", r.Tag, maxLabelBytes)))
	if r.Terminal != nil {
		return cmp.Or(err, r.Terminal.check("terminal."))
	}
	return err
}

// Validate returns an *Error for a size out of bounds.
func (s TerminalSize) Validate() error { return s.check("") }

func (s TerminalSize) check(prefix string) error {
	return first(checkSpan(prefix+"rows", "rows", float64(s.Rows)), checkSpan(prefix+"cols", "cols", float64(s.Cols)))
}

// Validate returns an *Error for a wait out of bounds.
func (r Reading) Validate() error {
	return first(checkSet("", "wait_ms", r.WaitMS), checkText("from", r.From, maxNameBytes))
}

// Validate returns an *Error if the input is given twice.
func (i Input) Validate() error {
	if i.Text != "" && len(i.Bytes) > 0 {
		return invalid("base64", "is set along with text; keep one of them")
	}
	return nil
}

// Validate returns an *Error for an unknown signal.
func (r SignalRequest) Validate() error {
	if SignalNumber(r.Signal) == 0 {
		return invalid("signal", `is %s; give the name of one, such as "SIGTERM"`, quote(r.Signal))
	}
	return nil
}
