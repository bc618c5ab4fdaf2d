package mcptools

import (
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/sandfleet/sandfleet/internal/verdict"
	"github.com/sandfleet/sandfleet/schema"
)

// What one answer may cost a model's context.
const (
	maxTextBytes   = 8000
	maxStderrBytes = 4000
	maxImages      = 6
	// maxImageBytes is just under 5 MB in base64, the most that some models take.
	maxImageBytes = 3_700_000
)

type runArguments struct {
	Code     string          `json:"code" jsonschema:"The code to run."`
	Language schema.Language `json:"language,omitempty" jsonschema:"python (the default), bash or javascript; where installed, also c, cpp, java, go, rust, typescript, ruby, php, perl, lua, r, pytest and go_test."`
	Timeout  float64         `json:"timeout_seconds,omitempty" jsonschema:"When to interrupt the code. Usually 30 if left out; raise it for long work."`
	actor
	target
}

func runCode(ctx context.Context, fleet Fleet, id string, in runArguments) (*mcp.CallToolResult, error) {
	return runCell(ctx, fleet, id, schema.Request{Code: in.Code, Language: in.Language, User: in.User}, in.Timeout)
}

type commandArguments struct {
	Command string  `json:"command" jsonschema:"A command line for Bash, or a whole script."`
	Cwd     string  `json:"cwd,omitempty" jsonschema:"The folder to run it in: absolute, or relative to /home/user."`
	Timeout float64 `json:"timeout_seconds,omitempty" jsonschema:"When to end the command. Usually 30 if left out; raise it for builds and tests."`
	actor
	target
}

func runCommand(ctx context.Context, fleet Fleet, id string, in commandArguments) (*mcp.CallToolResult, error) {
	return runCell(ctx, fleet, id, schema.Request{Command: []string{"bash", "-c", "--", in.Command}, Cwd: in.Cwd, User: in.User}, in.Timeout)
}

func runCell(ctx context.Context, fleet Fleet, id string, cell schema.Request, seconds float64) (*mcp.CallToolResult, error) {
	if seconds < 0 || seconds > math.MaxInt32 {
		return nil, errors.New("timeout_seconds is out of range; give a positive number of seconds, or leave it out")
	}
	cell.Limits.TimeoutMS = int64(math.Ceil(seconds * 1000))
	result, err := fleet.Exec(ctx, id, cell)
	if err != nil {
		return nil, err
	}
	return present(result), nil
}

// present makes one block of text, then the images.
func present(result schema.Result) *mcp.CallToolResult {
	values, images := sortOutputs(result.Outputs)
	parts := []string{trim(result.Stdout, maxTextBytes), trim(values, maxTextBytes)}
	if said := verdict.CompilerOutput(result); said != "" {
		parts = append(parts, "[compiler]\n"+trim(said, maxTextBytes))
	}
	if result.Stderr != "" {
		parts = append(parts, "[stderr]\n"+trim(result.Stderr, maxStderrBytes))
	}
	if len(images) > maxImages {
		parts = append(parts, fmt.Sprintf("[Only the last %d of %d images are shown.]", maxImages, len(images)))
		images = images[len(images)-maxImages:]
	}
	if note := strings.TrimSpace(verdict.Sentence(result) + " " + verdict.LeftOut(result)); note != "" {
		parts = append(parts, "["+note+"]")
	}
	text := strings.Join(slices.DeleteFunc(parts, func(part string) bool { return part == "" }), "\n")
	content := images
	if text != "" || len(images) == 0 {
		content = slices.Insert(images, 0, textContent(cmp.Or(text, "[The code ran and printed nothing.]")))
	}
	return &mcp.CallToolResult{Content: content, IsError: result.Status != schema.StatusOK}
}

// sortOutputs shows each output in one form: as an image if it has one, else as text.
func sortOutputs(outputs []schema.Output) (values string, images []mcp.Content) {
	var texts []string
	for _, output := range outputs {
		if image, ok := imageOf(output); ok {
			images = append(images, image)
			continue
		}
		texts = append(texts, cmp.Or(output.Text("text/markdown"), output.Text("text/plain"), string(output["application/json"]), output.Text("text/html")))
	}
	return strings.Join(texts, "\n"), images
}

func imageOf(output schema.Output) (mcp.Content, bool) {
	for _, mime := range []string{"image/png", "image/jpeg"} {
		if data, err := base64.StdEncoding.DecodeString(output.Text(mime)); err == nil && len(data) > 0 {
			return imageContent(mime, data), true
		}
	}
	return nil, false
}

func imageContent(mime string, data []byte) mcp.Content {
	if len(data) > maxImageBytes {
		return textContent("[An image is too large to show. Make it smaller, or lower its dpi.]")
	}
	return &mcp.ImageContent{MIMEType: mime, Data: data}
}

// trim keeps both ends of a text: the start says what it is, and the end how it went.
func trim(text string, most int) string {
	text = strings.TrimRight(text, "\n")
	if len(text) <= most {
		return text
	}
	head, tail := strings.ToValidUTF8(text[:most/2], ""), strings.ToValidUTF8(text[len(text)-most/2:], "")
	return fmt.Sprintf("%s\n[... %d bytes cut ...]\n%s", head, len(text)-len(head)-len(tail), tail)
}
