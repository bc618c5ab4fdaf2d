package agent

import (
	"bytes"
	"cmp"
	"crypto/rand"
	"maps"
	"regexp"
	"strings"

	"github.com/sandfleet/sandfleet/schema"
	pb "github.com/sandfleet/sandfleet/worker/internal/agentproto"
	"github.com/sandfleet/sandfleet/worker/internal/forkserver"
	"github.com/sandfleet/sandfleet/worker/internal/languages"
)

// longestArgument stays below the kernel's bound on one argument.
const longestArgument = 120 << 10

// startupVariable matches what Python, the C library or a preloaded library
// reads before a warm program could be told of it.
var startupVariable = regexp.MustCompile(
	`^(PYTHON|LC_|LD_|MALLOC_|GLIBC_|OPENSSL_|MPL|MATPLOTLIB|OMP_|OPENBLAS_|MKL_|NPY_|NUMPY_|NUMEXPR_|PANDAS_|XDG_)` +
		`|^(LANG|LANGUAGE|TZ|HOME|TMPDIR|TEMP|TMP)$`)

// plan is how a process begins. Its Env holds only what the program asked for.
type plan struct {
	Launch
	how string
	// recheck is set if the files that a template loaded may have changed since.
	recheck bool
	// scratch is a file to delete afterwards.
	scratch string
}

// warm reports whether a fork is to run Python as it is, and not be replaced by an executable.
func (p plan) warm() bool { return p.how == startScript || p.how == startCase || p.how == startKernel }

// plan saves the program's code where it needs a file.
func (a *Agent) plan(program *pb.Program, code []byte) (plan, error) {
	p := plan{how: startCommand, recheck: a.markChanged(), Launch: Launch{
		Env: program.Env, Dir: cmp.Or(program.CellDir, program.Dir), Root: program.Root, Processes: program.Processes, StackBytes: program.StackBytes,
	}}
	language, files := schema.Language(program.Language), a.files.as(program.Root)
	interpreter := a.Runtime.Languages[language]
	switch {
	case program.Step != nil:
		return a.planStep(p, program, code)
	case language == "":
		p.Argv = program.Args
		return p, nil
	case program.Mode == pb.Program_CELL && len(code) <= longestArgument && !bytes.Contains(code, []byte{0}):
		// With no file, a cell can still clear a full disk.
		p.Argv = append([]string{interpreter, "-c", string(code), "bash"}, program.Args...)
		return p, nil
	case program.Mode == pb.Program_CELL:
		p.scratch = "/tmp/.cell-" + rand.Text()
		p.Argv = append([]string{interpreter, p.scratch}, program.Args...)
		return p, files.put(p.scratch, code)
	}
	name := language.FileName()
	if p.Dir != languages.Home {
		name = languages.Home + "/" + name
	}
	p.Argv = []string{interpreter, name}
	switch {
	case language == schema.Python && a.needsColdStart(program):
		p.how = startCold
	case language == schema.Python && program.Batch:
		p.how = startCase
	case language == schema.Python:
		p.how = startScript
	}
	p.Argv = append(p.Argv, program.Args...)
	return p, files.put(name, code)
}

// planKernel is plan for the interpreter of a context.
func (a *Agent) planKernel(program *pb.Program) plan {
	p := plan{how: startKernel, recheck: a.markChanged(), Launch: Launch{
		Argv: []string{a.Runtime.Languages[schema.Python], "-c", "from _sandfleet.kernel import serve; serve()"},
		Env:  maps.Clone(program.Env), Dir: program.Dir, Root: program.Root, Processes: program.Processes,
	}}
	// Only what an interpreter must have from its start outlasts the cell.
	maps.DeleteFunc(p.Env, func(name, _ string) bool {
		return !startupVariable.MatchString(name) && !strings.HasPrefix(name, "NODE_")
	})
	if schema.Language(program.Language) == schema.JavaScript {
		p.how, p.Argv = startAttached, forkserver.NodeKernel(a.Runtime)
	} else if a.needsColdStart(program) {
		p.how = startCold
	}
	return p
}

// needsColdStart is true for root, since templates run as the sandbox's user.
func (a *Agent) needsColdStart(program *pb.Program) bool {
	for name := range program.Env {
		if startupVariable.MatchString(name) {
			return true
		}
	}
	return program.Cold || program.Root || !a.Runtime.Forks()
}

// launch completes a plan for a process that is no fork of a template.
func (a *Agent) launch(p plan) Launch {
	launch := p.Launch
	if p.Account != nil {
		return launch
	}
	launch.Env, launch.Control = a.Runtime.Environ(p.Root), p.how != startCommand
	maps.Copy(launch.Env, p.Env)
	if p.how == startCold {
		launch.Env["PYTHONPATH"] = strings.TrimSuffix(forkserver.Dir+"/cold:"+launch.Env["PYTHONPATH"], ":")
	}
	return launch
}
