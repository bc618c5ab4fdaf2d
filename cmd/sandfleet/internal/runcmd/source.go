// Package runcmd is the local half of `sandfleet run`: it makes a request of
// local files, and shows and saves what comes back.
package runcmd

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"path/filepath"
	"strings"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/sandfleet/sandfleet/schema"
)

// SetProgram makes source the request's code. Unless the request has a
// language, the file's name or its #! line gives one.
func SetProgram(req *schema.Request, name string, source []byte) error {
	code := decodeText(source)
	if !utf8.ValidString(code) {
		return fmt.Errorf("%s is not UTF-8 text at line %d; save it as UTF-8", name, firstInvalidLine(code))
	}
	if req.Language == "" {
		req.Language = languageOf(name, code)
	}
	req.Code = code
	return nil
}

// decodeText drops a byte order mark, and converts the UTF-16 that PowerShell writes.
func decodeText(source []byte) string {
	for mark, order := range map[string]binary.ByteOrder{"\xff\xfe": binary.LittleEndian, "\xfe\xff": binary.BigEndian} {
		if rest, ok := bytes.CutPrefix(source, []byte(mark)); ok && len(rest)%2 == 0 {
			units := make([]uint16, len(rest)/2)
			for i := range units {
				units[i] = order.Uint16(rest[2*i:])
			}
			return string(utf16.Decode(units))
		}
	}
	return strings.TrimPrefix(string(source), "\ufeff")
}

func firstInvalidLine(text string) (n int) {
	for line := range strings.Lines(text) {
		if n++; !utf8.ValidString(line) {
			break
		}
	}
	return n
}

func languageOf(name, code string) schema.Language {
	switch strings.ToLower(filepath.Ext(name)) {
	case ".py":
		return schema.Python
	case ".sh", ".bash":
		return schema.Bash
	case ".js", ".cjs", ".mjs":
		return schema.JavaScript
	}
	if line, _, _ := strings.Cut(code, "\n"); strings.HasPrefix(line, "#!") {
		for word := range strings.FieldsSeq(line[2:]) {
			switch filepath.Base(word) {
			case "sh", "bash":
				return schema.Bash
			case "node", "nodejs":
				return schema.JavaScript
			}
		}
	}
	return schema.Python
}
