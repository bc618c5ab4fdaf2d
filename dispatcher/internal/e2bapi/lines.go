package e2bapi

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net/http"
	"time"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/sandfleet/sandfleet/schema"
)

// formats maps MIME types to the fields of E2B's Result.
var formats = map[string]string{
	"text/plain": "text", "text/html": "html", "text/markdown": "markdown", "text/latex": "latex",
	"image/png": "png", "image/jpeg": "jpeg", "image/svg+xml": "svg", "application/json": "json",
	"application/pdf": "pdf", "application/javascript": "javascript", schema.ChartType: "chart",
}

// lines is the answer to /execute: one JSON object a line.
type lines struct {
	w       http.ResponseWriter
	last    time.Time
	printed printed
}

// openLines sends the headers at once, as the SDKs time them apart from the body.
func openLines(w http.ResponseWriter) *lines {
	w.Header().Set("Content-Type", "application/x-ndjson")
	w.Header().Set("X-Accel-Buffering", "no")
	l := &lines{w: w}
	l.write(nil)
	return l
}

func (l *lines) result(output schema.Output, main bool) {
	line, extra := map[string]any{"type": "result", "is_main_result": main}, schema.Output{}
	for mime, value := range output {
		if field, ok := formats[mime]; ok {
			line[field] = value
		} else {
			extra[mime], line["extra"] = value, extra
		}
	}
	if text, quoted := unquote(output.Text("text/plain")); quoted {
		line["text"] = text
	}
	if table, ok := columns(output); ok {
		line["data"] = table
		delete(line, "json")
	}
	l.send(line)
}

// unquote drops the quotes around a value's text, as E2B does. Escapes stay as they are.
func unquote(text string) (_ string, quoted bool) {
	if len(text) < 2 || text[0] != text[len(text)-1] || text[0] != '\'' && text[0] != '"' {
		return text, false
	}
	return text[1 : len(text)-1], true
}

func (l *lines) failure(e schema.Exception) {
	l.send(map[string]any{"type": "error", "name": e.Name, "value": e.Message, "traceback": e.Traceback})
}

func (l *lines) keepAlive() {
	if time.Since(l.last) >= keepAliveEvery {
		l.send(map[string]any{"type": "keepalive"})
	}
}

// send writes a line after all that was printed before it.
func (l *lines) send(line map[string]any) {
	l.flush()
	l.encode(line)
}

func (l *lines) encode(line map[string]any) {
	data, err := json.Marshal(line)
	if err != nil {
		l.failure(schema.Exception{Name: "SandboxError", Message: "an output could not be encoded: " + err.Error()})
		return
	}
	l.write(append(ascii(data), '\n'))
}

// write drops errors: they mean that the caller has gone, which ends the cell.
func (l *lines) write(data []byte) {
	_, _ = l.w.Write(data)
	_ = http.NewResponseController(l.w).Flush()
	l.last = time.Now()
}

// ascii escapes every other character of a JSON text. The JavaScript SDK
// garbles one that is split between reads, and the Python SDK ends a line at
// U+0085.
func ascii(data []byte) []byte {
	out := make([]byte, 0, len(data)+1)
	for _, r := range string(data) {
		if r < utf8.RuneSelf {
			out = append(out, byte(r))
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			out = fmt.Appendf(out, `\u%04x`, unit)
		}
	}
	return out
}

// columns turns a DataFrame's rows into E2B's form, a list for each column.
func columns(output schema.Output) (json.RawMessage, bool) {
	data := output["application/json"]
	var rows []map[string]json.RawMessage
	if output["text/html"] == nil || json.Unmarshal(data, &rows) != nil || len(rows) == 0 {
		return nil, false
	}
	// A map would lose the order of the columns, so it is read off the first row.
	first := json.NewDecoder(bytes.NewReader(data[bytes.IndexByte(data, '[')+1:]))
	if open, _ := first.Token(); open != json.Delim('{') {
		return nil, false
	}
	var members [][]byte
	for first.More() {
		token, _ := first.Token() // The text was valid just above.
		_ = first.Decode(new(json.RawMessage))
		name, _ := token.(string)
		column := make([]json.RawMessage, len(rows))
		for i, row := range rows {
			column[i] = row[name]
		}
		member, _ := json.Marshal(map[string]any{name: column})
		members = append(members, member[1:len(member)-1])
	}
	return fmt.Appendf(nil, "{%s}", bytes.Join(members, []byte(","))), true
}
