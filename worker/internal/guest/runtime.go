package guest

import (
	"embed"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sandfleet/sandfleet/schema"
)

//go:embed python/_sandfleet/*.py python/cold/*.py python/node/*.js python/standins/IPython/*.py
var sources embed.FS

// nodeCommand returns the arguments that start node with its output unbuffered.
func (rt Runtime) nodeCommand(args ...string) []string {
	return append([]string{rt.Languages[schema.JavaScript], "--require", PythonDir + "/node/unbuffered.js"}, args...)
}

// WritePython puts the runner's Python half, and two scripts for node, in dir, readable by anyone.
func WritePython(dir string) error {
	return fs.WalkDir(sources, "python", func(name string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		target, mode := filepath.Join(dir, strings.TrimPrefix(name, "python")), fs.FileMode(0o755)
		if entry.IsDir() {
			err = os.MkdirAll(target, mode)
		} else {
			text, _ := sources.ReadFile(name)
			mode = 0o644
			err = os.WriteFile(target, text, mode)
		}
		if err != nil {
			return err
		}
		return os.Chmod(target, mode) // whatever the umask
	})
}

// Command returns the arguments that start a module of the Python half. Its
// main function returns only in a fork, with what that fork is to run.
func (rt Runtime) Command(module string) []string {
	start := "import sys; sys.path[0] = '" + PythonDir + "'; from _sandfleet." + module + " import main; main()()"
	return append([]string{rt.Languages[schema.Python], "-c", start}, rt.Preload...)
}

// Environ returns the whole environment of a program that asks for none.
func (rt Runtime) Environ() []string {
	env := map[string]string{
		"PATH": "/usr/local/bin:/usr/bin:/bin",
		"LANG": "C.UTF-8",
		// A thread pool sized for the host would count against the sandbox's processes.
		"OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1",
		"MPLBACKEND":                "Agg",
		"PIP_BREAK_SYSTEM_PACKAGES": "1", "PIP_DISABLE_PIP_VERSION_CHECK": "1", "PIP_NO_CACHE_DIR": "1",
	}
	for _, setting := range rt.Env {
		name, value, _ := strings.Cut(setting, "=")
		env[name] = value
	}
	env["HOME"], env["USER"], env["LOGNAME"], env["PYTHONUNBUFFERED"] = Home, "user", "user", "1"

	// By name, an interpreter is the same one that runs programs.
	dirs := filepath.SplitList(env["PATH"])
	for _, language := range []schema.Language{schema.JavaScript, schema.Python} {
		if interpreter := rt.Languages[language]; interpreter != "" {
			dirs = slices.DeleteFunc(dirs, func(dir string) bool { return dir == path.Dir(interpreter) })
			dirs = slices.Insert(dirs, 0, path.Dir(interpreter))
		}
	}
	env["PATH"] = Home + "/.local/bin:" + strings.Join(dirs, ":") + ":" + SpareBin
	return settings(env)
}

func settings(env map[string]string) []string {
	list := make([]string, 0, len(env))
	for name, value := range env {
		list = append(list, name+"="+value)
	}
	slices.Sort(list)
	return list
}
