// Package schema defines what callers send to a fleet and what they get back.
// HTTP and NATS carry the same JSON.
package schema

import (
	"io/fs"
	"strconv"
)

// Tier is a strength of isolation.
type Tier string

// The tiers, weakest first.
const (
	TierProcess   Tier = "process"
	TierContainer Tier = "container"
	TierMicroVM   Tier = "microvm"
)

// Tiers lists every tier, weakest first.
func Tiers() []Tier { return []Tier{TierProcess, TierContainer, TierMicroVM} }

// User names whose rights a program or a file call has.
type User string

// The users. An empty User means Unprivileged.
const (
	Unprivileged User = "user"
	// Root is root inside the sandbox only, and needs the operator's consent.
	Root User = "root"
)

// Validate returns an *Error for a user that sandboxes do not have.
func (u User) Validate() error { return first(checkUser(u)) }

// Request asks for one run of a program, or for one cell of a session. Only
// Code or Command is required; a zero field takes its default.
type Request struct {
	Code     string   `json:"code" unless:"command"`
	Language Language `json:"language,omitempty"`
	Tier     Tier     `json:"tier,omitempty"`
	Image    string   `json:"image,omitempty"`
	// Command is an executable and its arguments, in place of Code and
	// Language. Args, or those of a case, are added to its end.
	Command []string `json:"command,omitzero"`
	User    User     `json:"user,omitempty"`
	// Disk gives a job a private, writable root, as a session has.
	Disk bool `json:"disk,omitempty"`
	// Cwd is where the program starts. A relative one begins at the home
	// folder, where the code's file, Files and Collect stay whatever it is.
	Cwd string `json:"cwd,omitempty"`

	// Stdin is text and StdinBytes is anything else. Set at most one.
	Stdin      string            `json:"stdin,omitempty"`
	StdinBytes []byte            `json:"stdin_base64,omitempty"`
	Args       []string          `json:"args,omitempty"`
	Env        map[string]string `json:"env,omitempty"`
	Files      []InputFile       `json:"files,omitempty"`
	// Collect holds globs of the regular files to return. ** crosses folders.
	Collect []string `json:"collect,omitempty"`

	Limits Limits `json:"limits,omitzero"`
	// QueueTimeoutMS is how long the job may wait before it ends as expired.
	QueueTimeoutMS int64 `json:"queue_timeout_ms,omitempty"`
	// IdempotencyKey makes a repeated request answer with the first execution.
	IdempotencyKey string `json:"idempotency_key,omitempty"`
	// Retry false promises that the program never starts twice. It defaults
	// to true, or to false with a Network.
	Retry *bool `json:"retry,omitempty"`
	// Warm false runs the program in a newly started interpreter.
	Warm *bool `json:"warm,omitempty"`
	// Network names a profile that the operator granted.
	Network string `json:"network,omitempty"`
	// Cases runs the program once per input, each from clean memory and files.
	Cases []Case `json:"cases,omitzero"`
	// Context names the interpreter that runs a session's cell. Each context
	// has its own variables; all share the session's files.
	Context string `json:"context,omitempty"`

	// Snapshot is the id of a snapshot whose files the job starts with, in
	// place of Image. It implies Disk. A worker of an earlier release would
	// ignore it, so such a job must be queued in a format that it cannot read.
	Snapshot string `json:"snapshot,omitempty"`
	// Labels are strings to search by. They do not change how a job runs.
	Labels map[string]string `json:"labels,omitempty"`

	// Fetch holds absolute paths of regular files to return. Those that are missing are left out.
	Fetch []string `json:"fetch,omitempty"`
	// CompileLimits bound the compiler, in a language that has one. Limits then bound only the program.
	CompileLimits Limits `json:"compile_limits,omitzero"`
	// Compare and Tolerance apply to each case that has an expected output.
	Compare Compare `json:"compare,omitempty"`
	// Tolerance is how far a number may be from the expected one, absolutely or relatively.
	Tolerance float64 `json:"tolerance,omitempty"`
	// Checker judges each case in place of a comparison.
	Checker *Checker `json:"checker,omitempty"`
	// StopOnFailure skips the cases after the first that is not ok.
	StopOnFailure bool `json:"stop_on_failure,omitempty"`
}

// HasDisk reports whether a job gets a private, writable root.
func (r Request) HasDisk() bool { return r.Disk || r.User == Root || r.Snapshot != "" }

// CodeFile returns the name under which a job's code is saved in the home
// folder. A command has none.
func (r Request) CodeFile() string {
	if r.Command != nil {
		return ""
	}
	return r.Language.FileName()
}

// InputFile is written under the home folder before the program starts.
// Set Text or Bytes, not both.
type InputFile struct {
	Path  string `json:"path"`
	Text  string `json:"text,omitempty"`
	Bytes []byte `json:"base64,omitempty"`
	// Mode holds permissions in octal, such as "0755".
	Mode string `json:"mode,omitempty"`
}

// Perm returns the permissions that Mode asks for, or false if it is empty or
// not valid.
func (f InputFile) Perm() (fs.FileMode, bool) {
	bits, err := strconv.ParseUint(f.Mode, 8, 9)
	if err != nil {
		return 0, false
	}
	return fs.FileMode(bits), true
}

// Case is one input of a program. With nil Args it takes the request's.
type Case struct {
	Stdin      string   `json:"stdin,omitempty"`
	StdinBytes []byte   `json:"stdin_base64,omitempty"`
	Args       []string `json:"args,omitzero"`
	// Expected is the stdout that is right, as text or else as bytes. It never enters the program's sandbox.
	Expected      *string `json:"expected,omitempty"`
	ExpectedBytes []byte  `json:"expected_base64,omitzero"`
}
