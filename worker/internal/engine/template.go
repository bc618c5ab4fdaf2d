package engine

import (
	"regexp"
	"slices"
	"strings"

	"github.com/sandfleet/sandfleet/internal/bulk"
	"github.com/sandfleet/sandfleet/schema"
	"github.com/sandfleet/sandfleet/worker/internal/forkserver"
)

// dataLibraries all import numpy, so a program that uses one gains from the data template.
var dataLibraries = []string{"numpy", "pandas", "matplotlib", "scipy", "seaborn", "sklearn", "pylab"}

// configuresData matches what a program sets so that the libraries see it as they load.
var configuresData = regexp.MustCompile(`(OMP|OPENBLAS|MKL|NUMEXPR|NPY|NUMPY)_[A-Z]|MPLBACKEND|MPLCONFIGDIR|MATPLOTLIBRC`)

// setsLimit matches a call that limits a resource, and its first argument that is not a process id.
var setsLimit = regexp.MustCompile(`\b(?:setrlimit\(|prlimit\([^,]*,)\s*([\w.]*)`)

// boundsMemory reports whether a program may limit its own address space, part of which a template's libraries would take.
func boundsMemory(req schema.Request) bool {
	does := func(code string) bool {
		if !strings.Contains(code, "rlimit") {
			return false
		}
		return strings.Contains(code, "RLIMIT_AS") || strings.Contains(code, "RLIMIT_DATA") ||
			slices.ContainsFunc(setsLimit.FindAllStringSubmatch(code, mostLimits), func(call []string) bool { return !strings.Contains(call[1], "RLIMIT_") })
	}
	return does(req.Code) || slices.ContainsFunc(req.Files, func(file schema.InputFile) bool {
		return strings.HasSuffix(file.Path, ".py") && (does(file.Text) || does(bulk.String(file.Bytes)))
	})
}

// mostLimits is far more such calls than a program has.
const mostLimits = 100

// templateFor picks the interpreter that has most of what a program will
// import. A wrong guess costs time and changes nothing else.
func templateFor(req schema.Request, preload ...string) forkserver.Template {
	if len(req.Command) > 0 || req.User == schema.Root || (req.Language != "" && req.Language != schema.Python) || isFalse(req.Warm) || boundsMemory(req) {
		return forkserver.Plain
	}
	if strings.Contains(req.Code, "environ") && configuresData.MatchString(req.Code) {
		return forkserver.Plain
	}
	ownModuleDoes := func(file schema.InputFile) bool {
		return strings.HasSuffix(file.Path, ".py") && importsData(file.Text, preload)
	}
	if importsData(req.Code, preload) || slices.ContainsFunc(req.Files, ownModuleDoes) {
		return forkserver.Data
	}
	return forkserver.Plain
}

func importsData(code string, preload []string) bool {
	for line := range strings.Lines(code) {
		named := func(module string) bool {
			top, _, _ := strings.Cut(module, ".")
			return strings.Contains(line, top)
		}
		if strings.Contains(line, "import") && (slices.ContainsFunc(dataLibraries, named) || slices.ContainsFunc(preload, named)) {
			return true
		}
	}
	return false
}

func isFalse(flag *bool) bool { return flag != nil && !*flag }
