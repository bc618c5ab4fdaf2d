// Package mcptools defines the tools that Sandfleet offers over the Model
// Context Protocol. The dispatcher serves them over HTTP and `sandfleet mcp`
// over stdio.
package mcptools

import (
	"context"
	"encoding/json"
	"io"
	"maps"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/sandfleet/sandfleet/internal/version"
	"github.com/sandfleet/sandfleet/schema"
)

// Fleet is what the tools need of a fleet, as one tenant.
type Fleet interface {
	CreateSession(ctx context.Context, req schema.SessionRequest) (schema.Session, error)
	GetSession(ctx context.Context, id string) (schema.Session, error)
	ListSessions(ctx context.Context) ([]schema.Session, error)
	DeleteSession(ctx context.Context, id string) error
	SnapshotSession(ctx context.Context, id string, req schema.SnapshotRequest) (schema.Snapshot, error)
	RollbackSession(ctx context.Context, id string, req schema.RollbackRequest) (schema.Session, error)
	ListSnapshots(ctx context.Context) ([]schema.Snapshot, error)
	DeleteSnapshot(ctx context.Context, id string) error
	// Exec interrupts the cell if ctx ends.
	Exec(ctx context.Context, id string, cell schema.Request) (schema.Result, error)
	Write(ctx context.Context, id string, user schema.User, path string, content io.Reader) (schema.FileInfo, error)
	// Read copies a regular file to w, and stops at w's first error.
	Read(ctx context.Context, id string, user schema.User, path string, w io.Writer) error
}

const instructions = `Sandfleet gives you a private Linux sandbox. Use run_code for calculations, data analysis, charts and ` +
	`trying out code, and run_command for the shell. Python variables and all files last from one call to the next. ` +
	`Call snapshot_sandbox before a risky change, and rollback_sandbox to undo it.`

const runCodeDescription = `Run code in your sandbox and get its output. Python works like a notebook cell: variables, imports ` +
	`and files last between calls, the value of the last expression is shown, matplotlib figures come back as images, and ` +
	`"!command" runs a shell command. JavaScript keeps its variables too; in Bash and any other language, each call is a whole program. All share the files. The working ` +
	`folder is /home/user. Expect no internet access. Long output is cut in the middle, so print summaries and save large ` +
	`results to files.`

// schemas spares each HTTP request the reflection over the tools' arguments.
var schemas = mcp.NewSchemaCache()

// NewServer returns a server whose tools work in the connection's sandbox.
func NewServer(c *Connection) *mcp.Server {
	server := mcp.NewServer(
		&mcp.Implementation{Name: "sandfleet", Title: "Sandfleet", Version: version.String()},
		&mcp.ServerOptions{Instructions: instructions, SchemaCache: schemas, Capabilities: &mcp.ServerCapabilities{Tools: &mcp.ToolCapabilities{}}},
	)
	mcp.AddTool(server, &mcp.Tool{Name: "run_code", Title: "Run code", Description: runCodeDescription}, inSandbox(c, runCode))
	mcp.AddTool(server, &mcp.Tool{
		Name: "run_command", Title: "Run a shell command",
		Description: "Run a Bash command in your sandbox and get its output. Each call has a new shell, so files last, but cd and " +
			`export do not. To leave a server running, end its command with ">log 2>&1 &". Long output is cut in the middle.`,
	}, inSandbox(c, runCommand))
	mcp.AddTool(server, &mcp.Tool{
		Name: "write_file", Title: "Write a file",
		Description: "Create or replace a file in your sandbox, with any missing folders. Give either text or base64.",
		Annotations: &mcp.ToolAnnotations{IdempotentHint: true, OpenWorldHint: new(false)},
	}, inSandbox(c, writeFile))
	mcp.AddTool(server, &mcp.Tool{
		Name: "read_file", Title: "Read a file",
		Description: "Read a file in your sandbox. Text comes back in pages, and a PNG, JPEG, GIF or WebP file as an image. " +
			`To list a folder, run "ls -l" with run_command.`,
		Annotations: &mcp.ToolAnnotations{ReadOnlyHint: true, OpenWorldHint: new(false)},
	}, inSandbox(c, readFile))
	mcp.AddTool(server, &mcp.Tool{
		Name: "snapshot_sandbox", Title: "Take a snapshot",
		Description: "Save your sandbox as it is now, and get a snapshot_id for rollback_sandbox. The answer says whether variables " +
			"and processes were saved along with the files.",
		Annotations: &mcp.ToolAnnotations{DestructiveHint: new(false), OpenWorldHint: new(false)},
	}, inSandbox(c, c.snapshot))
	mcp.AddTool(server, &mcp.Tool{
		Name: "rollback_sandbox", Title: "Roll back to a snapshot",
		Description: "Take your sandbox back to a snapshot, and lose all that has changed since. A snapshot can be used many times.",
		Annotations: &mcp.ToolAnnotations{IdempotentHint: true, OpenWorldHint: new(false)},
	}, inSandbox(c, rollback))
	mcp.AddTool(server, &mcp.Tool{
		Name: "reset_sandbox", Title: "Reset the sandbox",
		Description: "Destroy your sandbox with all its variables, files and processes. The next call gets an empty one.",
		Annotations: &mcp.ToolAnnotations{IdempotentHint: true, OpenWorldHint: new(false)},
	}, c.reset)
	server.AddReceivingMiddleware(dropNulls)
	return server
}

// dropNulls takes a null argument as left out, which is what models mean by it.
func dropNulls(next mcp.MethodHandler) mcp.MethodHandler {
	return func(ctx context.Context, method string, req mcp.Request) (mcp.Result, error) {
		var arguments map[string]json.RawMessage
		if call, ok := req.(*mcp.CallToolRequest); ok && call.Params != nil && json.Unmarshal(call.Params.Arguments, &arguments) == nil {
			maps.DeleteFunc(arguments, func(_ string, value json.RawMessage) bool { return string(value) == "null" })
			call.Params.Arguments, _ = json.Marshal(arguments) // It was JSON a moment ago.
		}
		return next(ctx, method, req)
	}
}

// EndWith ends a tool's work when outer ends. The SDK would let it run on.
func EndWith(outer context.Context) mcp.Middleware {
	return func(next mcp.MethodHandler) mcp.MethodHandler {
		return func(ctx context.Context, method string, req mcp.Request) (mcp.Result, error) {
			ctx, cancel := context.WithCancel(ctx)
			defer cancel()
			defer context.AfterFunc(outer, cancel)()
			return next(ctx, method, req)
		}
	}
}

func textContent(text string) mcp.Content { return &mcp.TextContent{Text: text} }

func textResult(text string) *mcp.CallToolResult {
	return &mcp.CallToolResult{Content: []mcp.Content{textContent(text)}}
}
