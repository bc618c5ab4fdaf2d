package engine

import (
	"regexp"
	"slices"
	"strings"

	"github.com/sandfleet/sandfleet/schema"
	"github.com/sandfleet/sandfleet/worker/internal/forkserver"
)

// dataLibraries all import numpy, so a program that uses one gains from the data template.
var dataLibraries = []string{"numpy", "pandas", "matplotlib", "scipy", "seaborn", "sklearn", "pylab"}

// configuresData matches what a program sets so that the libraries see it as they load.
var configuresData = regexp.MustCompile(`(OMP|OPENBLAS|MKL|NUMEXPR|NPY|NUMPY)_[A-Z]|MPLBACKEND|MPLCONFIGDIR|MATPLOTLIBRC`)

// templateFor picks the interpreter that has most of what a program will
// import. A wrong guess costs time and changes nothing else.
func templateFor(req schema.Request, preload ...string) forkserver.Template {
	if len(req.Command) > 0 || req.User == schema.Root || (req.Language != "" && req.Language != schema.Python) || isFalse(req.Warm) {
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
