// Package languages describes the interpreters in a sandbox, and the
// environment that its programs start with.
package languages

import (
	"maps"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sandfleet/sandfleet/schema"
)

// Paths that are the same in every sandbox.
const (
	// Home is the home folder of the sandbox's user.
	Home = "/home/user"
	// PlatformDir holds Sandfleet's own files, read-only.
	PlatformDir = "/run/sandfleet"
	// SpareBin is last on PATH, for names that the runtime lacks.
	SpareBin = PlatformDir + "/bin"
)

// Runtime describes the software inside a sandbox.
type Runtime struct {
	// Languages gives the absolute path of each interpreter. It may have none.
	Languages map[schema.Language]string `json:"languages"`
	// Preload lists what the data template imports, where it is installed.
	Preload []string `json:"preload,omitempty"`
	// Env holds NAME=value settings for every program.
	Env []string `json:"env,omitempty"`
	// FirstBin, if set, is a folder that comes before all others on PATH.
	FirstBin string `json:"first_bin,omitempty"`
	// WorkDir, if set, is where a session's programs start.
	WorkDir string `json:"work_dir,omitempty"`
	// Cold keeps the image's Python from running except as a program, within that
	// program's limits. It is for images that no operator has vouched for.
	Cold bool `json:"cold,omitempty"`
}

// Has reports whether a language's interpreter is there.
func (rt Runtime) Has(language schema.Language) bool { return rt.Languages[language] != "" }

// Forks reports whether Python programs are forked from templates.
func (rt Runtime) Forks() bool { return rt.Has(schema.Python) && !rt.Cold }

// Names lists the languages in order.
func (rt Runtime) Names() []schema.Language { return slices.Sorted(maps.Keys(rt.Languages)) }

// Missing is the refusal of a language that a sandbox lacks.
func Missing(language schema.Language) error {
	refusal := schema.Errorf(schema.CodeInvalidRequest, "%s is not installed in this sandbox; use an image that has it, or send a command", language)
	refusal.Field = "language"
	return refusal
}

// Keeps reports whether cells of a language keep variables in an interpreter.
func Keeps(language schema.Language) bool {
	return language == schema.Python || language == schema.JavaScript
}

// Environ returns the whole environment of a program that asks for none.
func (rt Runtime) Environ(root bool) map[string]string {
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
	if root {
		env["HOME"], env["USER"], env["LOGNAME"] = "/root", "root", "root"
		dirs = append(dirs, "/usr/local/sbin", "/usr/sbin", "/sbin")
	} else {
		dirs = slices.Insert(dirs, 0, Home+"/.local/bin")
	}
	if rt.FirstBin != "" {
		dirs = slices.Insert(dirs, 0, rt.FirstBin)
	}
	env["PATH"] = strings.Join(append(dirs, SpareBin), ":")
	return env
}

// Settings returns variables as NAME=value, in order.
func Settings(env map[string]string) []string {
	list := make([]string, 0, len(env))
	for name, value := range env {
		list = append(list, name+"="+value)
	}
	slices.Sort(list)
	return list
}
