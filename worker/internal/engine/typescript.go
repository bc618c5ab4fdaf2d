package engine

import (
	"cmp"
	"context"

	"github.com/sandfleet/sandfleet/schema"
	pb "github.com/sandfleet/sandfleet/worker/internal/agentproto"
	"github.com/sandfleet/sandfleet/worker/internal/languages"
)

// stripTypes keeps an import that only a later cell will use. esbuild renamed that setting in 0.18.
var stripTypes = []string{
	"--loader=ts", "--sourcefile=cell.ts", "--target=node18", "--sourcemap=inline", "--sources-content=false", "--log-level=error",
	`--tsconfig-raw={"compilerOptions":{"preserveValueImports":true,"verbatimModuleSyntax":true}}`,
}

// mostScriptBytes bounds the JavaScript of one cell, with its source map.
const mostScriptBytes = 8 << 20

// joinsJavaScript reports whether a cell is TypeScript for the context's JavaScript
// interpreter. That has no standard input, so a cell with some is a whole program.
func joinsJavaScript(req schema.Request) bool {
	return req.Language == schema.TypeScript && len(req.Command) == 0 && req.Stdin == "" && len(req.StdinBytes) == 0
}

// asJavaScript turns the execution of a TypeScript cell into that of a JavaScript one, if it compiles.
func (s *Session) asJavaScript(ctx context.Context, x execution) (execution, *schema.Outcome, error) {
	tool := s.engine.image.Runtime.Languages[schema.TypeScript]
	if tool == "" {
		return x, nil, languages.Missing(schema.TypeScript)
	}
	limits := x.request.CompileLimits.Or(s.limits)
	limits.OutputBytes = cmp.Or(x.request.CompileLimits.OutputBytes, min(schema.DefaultCompileLimits().OutputBytes, s.limits.OutputBytes))
	script := newBoundedBuffer(ctx, mostScriptBytes)
	defer script.close()
	compiler := execution{box: x.box, limits: limits, budget: x.budget, part: "compile.", stdout: script, request: schema.Request{
		Command: append([]string{tool}, stripTypes...), Stdin: x.request.Code, User: x.request.User, Cwd: "/",
	}}
	outcome, err := compiler.compile(ctx, pb.Program_CELL)
	outcome.Stdout, outcome.StdoutBytes, outcome.StdoutDroppedBytes = "", nil, 0
	code, unread := script.bytes(context.WithoutCancel(ctx))
	if script.over {
		fail(&outcome, "the compiled cell is over %d MiB", mostScriptBytes>>20)
	}
	x.request.Language, x.request.Code = schema.JavaScript, string(code)
	return x, &outcome, cmp.Or(err, unread)
}
