package guest

import (
	"bytes"
	"crypto/rand"
	"regexp"

	"github.com/sandfleet/sandfleet/schema"
)

// longestArgument stays below the kernel's bound on one argument.
const longestArgument = 120 << 10

// startupVariable matches what Python, the C library or a preloaded library
// reads before a warm program could be told of it.
var startupVariable = regexp.MustCompile(
	`^(PYTHON|LC_|LD_|MALLOC_|GLIBC_|OPENSSL_|MPL|MATPLOTLIB|OMP_|OPENBLAS_|MKL_|NPY_|NUMPY_|NUMEXPR_|PANDAS_|XDG_)` +
		`|^(LANG|LANGUAGE|TZ|HOME|TMPDIR|TEMP|TMP)$`)

// launch is how a program with a process of its own begins.
type launch struct {
	how  string
	argv []string
	// scratch is a file to delete afterwards.
	scratch string
}

// plan saves the program's code where it needs a file.
func (r *Runner) plan(program Program, code []byte) (launch, error) {
	interpreter := r.runtime.Languages[program.Language]
	switch {
	case program.Mode == Command:
		return launch{how: startCommand, argv: program.Args}, nil
	case program.Mode == Cell && len(code) <= longestArgument && !bytes.Contains(code, []byte{0}):
		// With no file, a cell can still clear a full disk.
		return launch{how: startCommand, argv: append([]string{interpreter, "-c", string(code), "bash"}, program.Args...)}, nil
	case program.Mode == Cell:
		name := "/tmp/.cell-" + rand.Text()
		return launch{startCommand, append([]string{interpreter, name}, program.Args...), name}, r.files.put(name, code)
	}
	name := program.Language.FileName()
	how, argv := startCommand, []string{interpreter, name}
	switch {
	case program.Language == schema.JavaScript:
		argv = r.runtime.nodeCommand(name)
	case program.Language == schema.Python && needsColdStart(program):
		how = startCold
	case program.Language == schema.Python && program.Batch:
		how = startCase
	case program.Language == schema.Python:
		how = startScript
	}
	return launch{how: how, argv: append(argv, program.Args...)}, r.files.put(name, code)
}

func needsColdStart(program Program) bool {
	for name := range program.Env {
		if startupVariable.MatchString(name) {
			return true
		}
	}
	return program.Cold
}
