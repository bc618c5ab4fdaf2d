package dockerfile

import (
	"maps"
	"slices"
	"strings"

	"github.com/moby/buildkit/frontend/dockerfile/instructions"
	"github.com/moby/buildkit/frontend/dockerfile/parser"
)

// Run is a program to run to its end.
type Run struct {
	Args []string
	// Script, if there is one, goes in a file outside the image, whose path is added to Args.
	Script string
	Env    map[string]string
	Dir    string
	// User is a name or an id, perhaps with a colon and a group. Empty is root.
	User string
}

func (s *scope) run(c *instructions.RunCommand) *Run {
	run := &Run{Env: maps.Clone(s.variables), Dir: s.absolute("."), User: s.Config.User}
	line := c.ShellDependantCmdLine
	if len(c.Files) == 1 && parser.MustParseHeredoc(c.CmdLine[0]) != nil {
		// The heredoc is the whole command.
		script := c.Files[0].Data
		if c.Files[0].Chomp {
			script = parser.ChompHeredocContent(script)
		}
		if rest, ok := strings.CutPrefix(script, "#!"); ok {
			run.Args, run.Script = interpreter(rest), script
			return run
		}
		line.CmdLine = []string{script}
	} else if len(c.Files) > 0 {
		// The shell reads the heredocs itself.
		var script strings.Builder
		script.WriteString(c.CmdLine[0])
		for _, doc := range c.Files {
			script.WriteString("\n" + doc.Data + doc.Name)
		}
		line.CmdLine = []string{script.String()}
	}
	run.Args = s.commandLine(line)
	return run
}

// interpreter reads what follows #! as Linux does: a program, and at most one argument.
func interpreter(script string) []string {
	first, _, _ := strings.Cut(script, "\n")
	first = strings.Trim(first, " \t")
	if i := strings.IndexAny(first, " \t"); i >= 0 {
		return []string{first[:i], strings.TrimLeft(first[i:], " \t")}
	}
	return []string{first}
}

func (s *scope) commandLine(line instructions.ShellDependantCmdLine) []string {
	if !line.PrependShell || len(line.CmdLine) == 0 {
		return line.CmdLine
	}
	shell := s.Config.Shell
	if len(shell) == 0 {
		shell = []string{"/bin/sh", "-c"}
	}
	return slices.Concat(shell, []string{strings.Join(line.CmdLine, " ")})
}
