// Package dockerfile turns a Dockerfile into a plan in which every variable is expanded, so
// that whatever is wrong with it is known, with its line, before anything runs.
package dockerfile

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/moby/buildkit/frontend/dockerfile/instructions"
	"github.com/moby/buildkit/frontend/dockerfile/parser"

	"github.com/sandfleet/sandfleet/internal/config"
)

// Limits of one Dockerfile.
const (
	MaxBytes        = 1 << 20
	MaxInstructions = 1000
	MaxStages       = 64
)

// Error is a fault in an instruction.
type Error struct {
	Line int
	Err  error
}

func (e *Error) Error() string { return fmt.Sprintf("line %d of the Dockerfile: %v", e.Line, e.Err) }
func (e *Error) Unwrap() error { return e.Err }

// at gives err the first line of where, unless it has a line already.
func at(where []parser.Range, err error) error {
	if _, placed := errors.AsType[*Error](err); err == nil || placed {
		return err
	}
	return &Error{Line: max(where[0].Start.Line, 1), Err: err}
}

// file is a Dockerfile that has only supported instructions, in stages that are used or not.
type file struct {
	escape  rune
	globals []*instructions.ArgCommand
	stages  []*instructions.Stage
}

func parse(raw []byte) (*file, error) {
	if len(raw) > MaxBytes {
		return nil, fmt.Errorf("the Dockerfile has %d bytes, and may have %d", len(raw), MaxBytes)
	}
	text, err := config.DecodeText(raw)
	if err != nil {
		return nil, fmt.Errorf("reading the Dockerfile: %w", err)
	}
	tree, err := parser.Parse(bytes.NewReader(text))
	if placed, ok := errors.AsType[*parser.LocationError](err); ok {
		if strings.Contains(err.Error(), "unterminated heredoc") {
			err = fmt.Errorf("%w; the word that ends it must be alone on its line, with no space before or after", err)
		}
		return nil, at(placed.Locations[0], err)
	} else if err != nil {
		return nil, err
	}
	if nodes := tree.AST.Children; len(nodes) > MaxInstructions {
		return nil, at(nodes[MaxInstructions].Location(), fmt.Errorf("there may be %d instructions", MaxInstructions))
	}
	f := &file{escape: tree.EscapeToken}
	for _, node := range tree.AST.Children {
		if err := f.add(node); err != nil {
			return nil, at(node.Location(), err)
		}
	}
	if len(f.stages) == 0 {
		return nil, errors.New("the Dockerfile has no FROM")
	}
	return f, nil
}

func (f *file) add(node *parser.Node) error {
	if strings.ContainsFunc(node.Value, func(r rune) bool { return r > '~' || r <= ' ' }) {
		return fmt.Errorf("%+.60q is no instruction; retype it without the characters that are escaped here", node.Value)
	}
	parsed, err := instructions.ParseInstruction(node)
	if err != nil {
		return err
	}
	if arg, ok := parsed.(*instructions.ArgCommand); ok && len(f.stages) == 0 {
		f.globals = append(f.globals, arg)
		return nil
	}
	switch parsed := parsed.(type) {
	case *instructions.Stage:
		if len(f.stages) == MaxStages {
			return fmt.Errorf("there may be %d stages", MaxStages)
		}
		if f.find(parsed.Name) >= 0 {
			return fmt.Errorf("an earlier stage is also named %q", parsed.Name)
		}
		f.stages = append(f.stages, parsed)
	case instructions.Command:
		if len(f.stages) == 0 {
			return errors.New("only ARG may come before the first FROM")
		}
		f.stages[len(f.stages)-1].AddCommand(parsed)
		return supported(parsed)
	}
	return nil
}

// find returns the number of the stage with a name in lower case, or -1.
func (f *file) find(name string) int {
	return slices.IndexFunc(f.stages, func(s *instructions.Stage) bool { return name != "" && s.Name == name })
}

func supported(command instructions.Command) error {
	switch c := command.(type) {
	case *instructions.OnbuildCommand:
		return errors.New("ONBUILD is not supported")
	case *instructions.RunCommand:
		if len(c.FlagsUsed) > 0 {
			return fmt.Errorf("RUN --%s is not supported", slices.Min(c.FlagsUsed))
		}
		if len(c.CmdLine) == 0 {
			return errors.New("RUN needs a command")
		}
	case *instructions.AddCommand:
		if c.Checksum != "" || c.KeepGitDir != nil {
			return errRemote
		}
		return onlyLocal(c.SourcePaths)
	}
	return nil
}
