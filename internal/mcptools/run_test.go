package mcptools

import (
	"encoding/base64"
	"encoding/json"
	"strconv"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/sandfleet/sandfleet/schema"
)

func picture(size int) schema.Output {
	return schema.Output{"image/png": json.RawMessage(strconv.Quote(base64.StdEncoding.EncodeToString(make([]byte, size))))}
}

func TestAFloodFitsAModel(t *testing.T) {
	flood := "start" + strings.Repeat("€", 1e5) + "end"
	outcome := schema.Outcome{Status: schema.StatusOK, Stdout: flood, Stderr: flood}
	for size := 1; size <= 20; size++ {
		outcome.Outputs = append(outcome.Outputs, picture(size), schema.Output{"text/plain": json.RawMessage(strconv.Quote(flood))})
	}
	outcome.Outputs = append(outcome.Outputs, picture(maxImageBytes+1))

	content := present(schema.Result{Outcome: outcome}).Content
	text := content[0].(*mcp.TextContent).Text
	if len(text) > 2*maxTextBytes+maxStderrBytes+200 || !utf8.ValidString(text) {
		t.Errorf("got %d bytes of text, valid: %v", len(text), utf8.ValidString(text))
	}
	if strings.Count(text, "start") != 3 || strings.Count(text, "end") != 3 || !strings.Contains(text, "last 6 of 21 images") {
		t.Errorf("an end of a stream, or the note on images, is missing: %s", strings.ReplaceAll(text, "€", ""))
	}
	if len(content) != 1+maxImages || len(content[maxImages-1].(*mcp.ImageContent).Data) != 20 {
		t.Fatalf("got %d blocks, want the text and the last %d images", len(content), maxImages)
	}
	if last, ok := content[maxImages].(*mcp.TextContent); !ok || !strings.Contains(last.Text, "too large") {
		t.Errorf("an oversized image came back as %T", content[maxImages])
	}
}
