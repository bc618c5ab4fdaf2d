package engine

import (
	"cmp"
	"context"
	"math"
	"path"
	"slices"
	"strings"

	"github.com/sandfleet/sandfleet/internal/language"
	"github.com/sandfleet/sandfleet/schema"
	"github.com/sandfleet/sandfleet/worker/internal/languages"
)

// buildDir is where a job's compiler leaves the program, beneath the home folder.
const buildDir = ".build"

// source is code in a language whose definition says how to run it.
type source struct {
	language.Definition
	site language.Site
	// files are the request's, and the code's own.
	files []schema.InputFile
	// mostStackBytes is the tier's. Ruby crashes under a limit that it cannot reach.
	mostStackBytes int64
}

// source returns nil for a request that the agent can start as it is. A cell has a name, which keeps
// its files apart from any others. The first use of a host's toolchain waits for its warm-up.
func (e *Engine) source(ctx context.Context, req schema.Request, cell string) (*source, error) {
	name := cmp.Or(req.Language, schema.Python)
	if len(req.Command) > 0 || name == schema.Python || name == schema.Bash {
		return nil, nil
	}
	if !e.image.Runtime.Has(name) {
		return nil, languages.Missing(name)
	}
	s := &source{Definition: e.definitions()[name], mostStackBytes: cmp.Or(e.driver.Capabilities().MostStackBytes, math.MaxInt64)}
	if len(s.Run) == 0 {
		return nil, schema.Errorf(schema.CodeInvalidRequest, "the worker's release does not know the language %s; upgrade it", name)
	}
	s.site = language.Site{Tool: e.image.Runtime.Languages[name], Build: path.Join(languages.Home, buildDir), Kit: "/tmp/.kit", Report: "/tmp/.report.xml"}
	own := s.File
	if cell != "" {
		dir := cellDir(cell)
		own, s.site.Build, s.site.Kit, s.site.Report = cell+"_"+own, dir+"/build", dir+"/kit", dir+"/report.xml"
	}
	s.site.Warm = path.Join(language.WarmRoot, cmp.Or(e.image.WarmUp(ctx, s.Definition), "none"))
	return s, cmp.Or(s.gather(own, req), ctx.Err())
}

func cellDir(cell string) string { return "/tmp/." + cell }

func (s *source) gather(own string, req schema.Request) error {
	s.files, s.site.Sources = []schema.InputFile{{Path: own, Text: asSavedOnLinux(req.Code)}}, []string{own}
	for _, file := range req.Files {
		if path.Clean(file.Path) == own {
			return schema.Errorf(schema.CodeInvalidRequest, "files has %s, which is the program's own file; rename it", own)
		}
		if s.IsSource(file.Path) {
			// With ./ no name can pass for an option.
			s.site.Sources = append(s.site.Sources, "./"+path.Clean(file.Path))
		}
		// Node reads either line end, and a script may be given other scripts as data.
		if path.Ext(file.Path) == path.Ext(own) && req.Language != schema.JavaScript {
			file.Text, file.Bytes = asSavedOnLinux(file.Text+string(file.Bytes)), nil
		}
		s.files = append(s.files, file)
	}
	return nil
}

// asSavedOnLinux drops a byte order mark, and the carriage returns of a text whose first line has one.
func asSavedOnLinux(code string) string {
	code = strings.TrimPrefix(code, "\ufeff")
	if first, _, _ := strings.Cut(code, "\n"); strings.HasSuffix(first, "\r") {
		return strings.ReplaceAll(code, "\r\n", "\n")
	}
	return code
}

func (s *source) withKit() []schema.InputFile {
	files := slices.Clip(s.files)
	for name, text := range s.Kit() {
		files = append(files, schema.InputFile{Path: path.Join(s.site.Kit, name), Text: text})
	}
	return files
}

// compiler turns the execution of the source into that of its compiler.
func (s *source) compiler(x execution, limits schema.Limits) execution {
	site := s.site
	site.Limits = limits
	command := s.CompileCommand(site)
	return execution{box: x.box, limits: limits, budget: x.budget, waited: x.waited, part: x.part + "compile.", request: schema.Request{
		Command: command.Args, Env: merge(merge(command.Env, x.request.Env), command.Fixed),
		Files: s.withKit(), User: x.request.User, Cwd: languages.Home,
	}}
}

// program turns it into that of a command, which needs these files. It may start anywhere.
func (s *source) program(x execution, files []schema.InputFile, elsewhere bool) execution {
	site := s.site
	if site.Limits = x.limits; elsewhere {
		site.Sources = slices.Clone(site.Sources)
		for i, name := range site.Sources {
			site.Sources[i] = path.Join(languages.Home, name)
		}
	}
	command := s.RunCommand(site)
	x.request.Command, x.request.Env, x.request.Files = command.Args, merge(command.Env, x.request.Env), files
	x.request.Code, x.request.Language = "", ""
	x.stackBytes, x.outOfMemory = min(site.StackBytes(), s.mostStackBytes), s.OutOfMemory
	if s.Reports() {
		x.report = site.Report
	}
	return x
}
