package guest

import (
	"encoding/json"
	"fmt"
	"io"
	"time"

	"github.com/hashicorp/yamux"

	"github.com/sandfleet/sandfleet/schema"
)

// The protocol. Client and Runner are always the same binary, so it has no version.
//
// Each call has a yamux stream of its own. The client sends a call frame, and
// the runner ends with a reply frame or a failure frame. Bulk data is a blob:
// data frames and an end frame.
//
//	opWrite     the client sends a blob
//	opRead      the runner sends a blob
//	opCollect   the runner sends a file frame for each match, and a blob for each that fits
//	opRun       the client sends blobs of code and of stdin; the runner sends a started frame, then output frames
//	opInput     the client sends a blob
//
// After opProxy, the runner opens a stream for each connection to the proxy port.
type op string

const (
	opPrepare op = "prepare"
	opLimit   op = "limit"
	opCount   op = "count"
	opReset   op = "reset"
	opProxy   op = "proxy"

	opRun    op = "run"
	opStop   op = "stop"
	opSignal op = "signal"
	opInput  op = "input"
	opForget op = "forget"

	opWrite   op = "write"
	opRead    op = "read"
	opStat    op = "stat"
	opList    op = "list"
	opMkdir   op = "mkdir"
	opRename  op = "rename"
	opRemove  op = "remove"
	opCollect op = "collect"
)

const (
	kindCall    kind = 'C'
	kindReply   kind = 'R'
	kindFailure kind = 'F'
	kindData    kind = 'D'
	kindEnd     kind = 'E'
	kindFile    kind = 'N'
	kindStarted kind = 'S'

	kindStdout    kind = '1'
	kindStderr    kind = '2'
	kindOutput    kind = 'O'
	kindValue     kind = 'V'
	kindException kind = 'X'
	kindOversized kind = 'L'
)

// call holds the arguments of every op.
type call struct {
	Op       op             `json:"op"`
	Template Template       `json:"template,omitempty"`
	Limits   *schema.Limits `json:"limits,omitempty"`
	Program  *Program       `json:"program,omitempty"`
	PID      int            `json:"pid,omitempty"`
	Signal   int            `json:"signal,omitempty"`
	Last     bool           `json:"last,omitempty"`
	Context  string         `json:"context,omitempty"`
	Path     string         `json:"path,omitempty"`
	To       string         `json:"to,omitempty"`
	Offset   int64          `json:"offset,omitempty"`
	Length   int64          `json:"length,omitempty"`
	Globs    []string       `json:"globs,omitempty"`
	CA       []byte         `json:"ca,omitempty"`
}

// Mode says how a Program is run.
type Mode string

// The modes.
const (
	// Script is a sandbox's main program. Whatever it leaves running is killed.
	Script Mode = "script"
	// Cell is code in a session.
	Cell Mode = "cell"
	// Command is an executable in a session.
	Command Mode = "command"
)

// Program describes what to run. Its code and input travel beside it.
type Program struct {
	Mode     Mode            `json:"mode"`
	Language schema.Language `json:"language,omitempty"`
	// Args begins with the executable for a Command.
	Args []string          `json:"args,omitempty"`
	Env  map[string]string `json:"env,omitempty"`
	Dir  string            `json:"dir,omitempty"`
	// Cold asks for a newly started Python.
	Cold bool `json:"cold,omitempty"`
	// Batch is set for a Script whose sandbox is reset afterwards, not destroyed.
	Batch bool `json:"batch,omitempty"`
	// Context names the interpreter of a Cell. It runs one cell at a time.
	Context string `json:"context,omitempty"`
	// Processes is the limit to use where no cgroup holds it.
	Processes int64 `json:"processes,omitempty"`
	// KeepStdin leaves standard input open for Process.Input.
	KeepStdin bool `json:"keep_stdin,omitempty"`
}

// Exit is how a Program ended.
type Exit struct {
	Code   int `json:"code,omitempty"`
	Signal int `json:"signal,omitempty"`
	// Stopped is set if it was still running when Stop reached it.
	Stopped bool `json:"stopped,omitempty"`
	// StateLost is set if a Cell's interpreter died, in the cell or since the last.
	StateLost bool          `json:"state_lost,omitempty"`
	Wall      time.Duration `json:"wall"`
}

// Keeps reports whether cells of a language keep variables in an interpreter.
func Keeps(language schema.Language) bool { return language != schema.Bash }

// match is a file that opCollect found.
type match struct {
	Path string `json:"path"`
	Fits bool   `json:"fits,omitempty"`
}

// unexpected turns a frame that ends a call early into an error. A failure
// with a code is the caller's to understand; one without is the platform's.
func unexpected(k kind, payload []byte) error {
	var failure schema.Error
	if k != kindFailure || json.Unmarshal(payload, &failure) != nil {
		return fmt.Errorf("unexpected frame of kind %q from the guest", k)
	}
	if failure.Code == "" {
		return fmt.Errorf("guest: %.1000s", failure.Message)
	}
	return &failure
}

func muxConfig() *yamux.Config {
	config := yamux.DefaultConfig()
	config.EnableKeepAlive = false
	config.AcceptBacklog = 64
	config.LogOutput = io.Discard
	// Deadlines are the engine's. These only free what a dead peer holds.
	config.ConnectionWriteTimeout = 10 * time.Minute
	config.StreamOpenTimeout = 0
	config.StreamCloseTimeout = 5 * time.Minute
	return config
}
