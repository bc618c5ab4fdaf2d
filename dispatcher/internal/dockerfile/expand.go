package dockerfile

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/moby/buildkit/frontend/dockerfile/shell"
)

const (
	// MaxVariableBytes bounds the names and values of one stage's ENV and ARG together.
	MaxVariableBytes = 16 << 10
	// MaxExpandedBytes bounds all that a Dockerfile's variables expand to.
	MaxExpandedBytes = 16 << 20
)

func (s *scope) set(name, value string) error {
	if name == "" || strings.Contains(name, "=") || strings.Contains(name+value, "\x00") {
		return fmt.Errorf("%q cannot be a variable's name, or its value has a NUL", name)
	}
	s.variables[name] = value
	size := 0
	for name, value := range s.variables {
		size += len(name) + len(value) + 2
	}
	if size > MaxVariableBytes {
		return fmt.Errorf("the variables come to more than %d bytes", MaxVariableBytes)
	}
	return nil
}

func (s *scope) expand(word string) (string, error) {
	return s.expandWith(shell.NewLex(s.planner.escape), word)
}

// expandText is for a heredoc, in which quotes are plain characters.
func (s *scope) expandText(text string) (string, error) {
	lexer := shell.NewLex('\\')
	lexer.SkipProcessQuotes = true
	return s.expandWith(lexer, text)
}

var replaceAll = regexp.MustCompile(`\$\{([^{}/]+)//`)

func (s *scope) expandWith(lexer *shell.Lex, word string) (string, error) {
	values := &rationed{values: s.variables, left: MaxExpandedBytes - s.planner.expanded}
	// ${name//a/b} may put b in place of every character, and b may be another such.
	for _, match := range replaceAll.FindAllStringSubmatch(word, -1) {
		values.left /= len(s.variables[match[1]]) + 1
	}
	values.left -= len(word)
	result, _, err := lexer.ProcessWord(word, values)
	if values.left < 0 {
		return "", fmt.Errorf("the variables could expand to more than %d bytes", MaxExpandedBytes)
	}
	s.planner.expanded += len(result)
	return result, err
}

// rationed gives empty values once it has given too many bytes.
type rationed struct {
	values map[string]string
	left   int
}

func (r *rationed) Keys() []string { return slices.Collect(maps.Keys(r.values)) }

func (r *rationed) Get(name string) (string, bool) {
	value, ok := r.values[name]
	if r.left -= len(value); r.left < 0 {
		return "", ok
	}
	return value, ok
}
