// Package forkserver is the accelerator for images that have Python: warm
// interpreters, called templates, from which programs are forked. It holds
// their source, the interpreters of cells, and the channel that directs them.
package forkserver

import (
	"embed"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/sandfleet/sandfleet/schema"
	"github.com/sandfleet/sandfleet/worker/internal/languages"
)

// Dir is where a sandbox sees the files of Write, read-only.
const Dir = languages.PlatformDir + "/python"

// Template names a warm Python interpreter.
type Template string

// The templates.
const (
	// Plain has common standard modules imported.
	Plain Template = "plain"
	// Data also has the runtime's Preload modules imported.
	Data Template = "data"
)

//go:embed python/_sandfleet/*.py python/cold/*.py python/node/*.js python/node/*.mjs python/standins/IPython/*.py
var sources embed.FS

// Write puts the Python sources, and the scripts for node, in dir, readable by anyone.
func Write(dir string) error {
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

// Command returns the arguments that start a module of the Python sources. Its
// main function returns only in a fork, with what that fork is to run.
func Command(rt languages.Runtime, module string) []string {
	start := "import sys; sys.path[0] = '" + Dir + "'; from _sandfleet.start import start; start('" + module + "')"
	return append([]string{rt.Languages[schema.Python], "-c", start}, rt.Preload...)
}

// NodeCommand returns the arguments that start node with its output unbuffered,
// and with `import` statements understood in any file.
func NodeCommand(rt languages.Runtime, args ...string) []string {
	return append([]string{rt.Languages[schema.JavaScript], "--require", Dir + "/node/start.js"}, args...)
}

// NodeKernel returns the arguments that start the interpreter of JavaScript cells.
func NodeKernel(rt languages.Runtime) []string {
	source, _ := sources.ReadFile("python/node/kernel.js")
	return NodeCommand(rt, "--expose-internals", "-e", string(source), Dir+"/node")
}
