// Package runcmd is the local half of `sandfleet run`: it makes a request of
// local files, and shows and saves what comes back.
package runcmd

import (
	"fmt"
	"path/filepath"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/sandfleet/sandfleet/schema"
)

// SetProgram makes source the request's code. Unless the request has a
// language, the file's name or its #! line gives one.
func SetProgram(req *schema.Request, name string, source []byte) error {
	text, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), source)
	if err != nil {
		return fmt.Errorf("read %s: %w", name, err)
	}
	code := string(text)
	if line := firstLineNotText(code); line > 0 {
		return fmt.Errorf("%s is not UTF-8 text at line %d; save it as UTF-8", name, line)
	}
	if req.Language == "" {
		req.Language = languageOf(name, code)
	}
	req.Code = code
	return nil
}

// firstLineNotText returns 0 if all is text. A script may hold a NUL, but one
// in the first line is a binary's, or that of UTF-16 with no byte order mark.
func firstLineNotText(code string) int {
	n := 0
	for line := range strings.Lines(code) {
		if n++; !utf8.ValidString(line) || n == 1 && strings.ContainsRune(line, 0) {
			return n
		}
	}
	return 0
}

var byEnding = map[string]schema.Language{
	".py": schema.Python, ".sh": schema.Bash, ".bash": schema.Bash,
	".js": schema.JavaScript, ".cjs": schema.JavaScript, ".mjs": schema.JavaScript, ".ts": schema.TypeScript, ".mts": schema.TypeScript,
	".c": schema.C, ".cpp": schema.CPP, ".cc": schema.CPP, ".cxx": schema.CPP, ".java": schema.Java, ".go": schema.Go, ".rs": schema.Rust,
	".rb": schema.Ruby, ".php": schema.PHP, ".pl": schema.Perl, ".lua": schema.Lua, ".r": schema.R,
}

var byInterpreter = map[string]schema.Language{
	"sh": schema.Bash, "bash": schema.Bash, "node": schema.JavaScript, "nodejs": schema.JavaScript,
	"ruby": schema.Ruby, "php": schema.PHP, "perl": schema.Perl, "lua": schema.Lua, "Rscript": schema.R,
}

func languageOf(name, code string) schema.Language {
	name = strings.ToLower(filepath.Base(name))
	if strings.HasSuffix(name, "_test.go") {
		return schema.GoTest
	}
	if language, found := byEnding[filepath.Ext(name)]; found {
		return language
	}
	if line, _, _ := strings.Cut(code, "\n"); strings.HasPrefix(line, "#!") {
		for word := range strings.FieldsSeq(line[2:]) {
			if language, found := byInterpreter[filepath.Base(word)]; found {
				return language
			}
		}
	}
	return schema.Python
}
