package mcptools

import (
	"bytes"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

const pageBytes = 16000

var imageTypes = []string{"image/png", "image/jpeg", "image/gif", "image/webp"}

type writeArguments struct {
	Path   string `json:"path" jsonschema:"Absolute, or relative to /home/user."`
	Text   string `json:"text,omitempty" jsonschema:"The content of a text file."`
	Base64 string `json:"base64,omitempty" jsonschema:"The content of any other file."`
	actor
	target
}

func writeFile(ctx context.Context, fleet Fleet, id string, in writeArguments) (*mcp.CallToolResult, error) {
	if in.Text != "" && in.Base64 != "" {
		return nil, errors.New("give either text or base64, not both")
	}
	content, err := base64.RawStdEncoding.DecodeString(strings.TrimRight(in.Base64, "=\r\n"))
	if err != nil {
		return nil, fmt.Errorf("base64 cannot be decoded (%w); put plain content in text", err)
	}
	info, err := fleet.Write(ctx, id, in.User, in.Path, bytes.NewReader(append(content, in.Text...)))
	if err != nil {
		return nil, err
	}
	return textResult(fmt.Sprintf("Wrote %d bytes to %s.", info.SizeBytes, info.Path)), nil
}

type readArguments struct {
	Path   string `json:"path" jsonschema:"Absolute, or relative to /home/user."`
	Offset uint32 `json:"offset,omitempty" jsonschema:"The byte at which a page of text starts."`
	actor
	target
}

func readFile(ctx context.Context, fleet Fleet, id string, in readArguments) (*mcp.CallToolResult, error) {
	part := &window{skip: int(in.Offset)}
	if err := fleet.Read(ctx, id, in.User, in.Path, part); err != nil && !part.full() {
		return nil, err
	}
	if kind := http.DetectContentType(part.data); in.Offset == 0 && slices.Contains(imageTypes, kind) {
		return &mcp.CallToolResult{Content: []mcp.Content{imageContent(kind, part.data)}}, nil
	}
	if len(part.data) == 0 {
		return textResult(fmt.Sprintf("[The file has nothing from byte %d on.]", in.Offset)), nil
	}
	end := min(len(part.data), pageBytes)
	for end < len(part.data) && end > pageBytes-utf8.UTFMax && !utf8.RuneStart(part.data[end]) {
		end--
	}
	if bytes.IndexByte(part.data[:end], 0) >= 0 {
		return nil, errors.New("the file is neither UTF-8 text nor an image; inspect it with run_code")
	}
	page := strings.ToValidUTF8(string(part.data[:end]), "\uFFFD")
	if end < len(part.data) {
		page += fmt.Sprintf("\n[The file goes on. Read more with offset %d.]", int(in.Offset)+end)
	}
	return textResult(page), nil
}

// window keeps a part of a file, just long enough to tell that an image is too large.
type window struct {
	skip int
	data []byte
}

func (w *window) full() bool { return len(w.data) > maxImageBytes }

func (w *window) Write(p []byte) (int, error) {
	if w.full() {
		return 0, errors.New("enough of the file was read")
	}
	skipped := min(w.skip, len(p))
	w.skip -= skipped
	w.data = append(w.data, p[skipped:]...)
	return len(p), nil
}
