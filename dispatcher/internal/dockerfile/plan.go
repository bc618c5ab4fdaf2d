package dockerfile

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/moby/buildkit/frontend/dockerfile/instructions"
)

// Options are what a plan needs besides the Dockerfile.
type Options struct {
	// Args override the defaults of ARG.
	Args map[string]string
	// Target names the stage that becomes the image. The default is the last.
	Target string
	// Architecture is the fleet's, such as amd64.
	Architecture string
	// Image describes an image that FROM or COPY --from names. It is asked once for each.
	Image func(name string) (v1.Config, error)
}

// A Stage makes one image.
type Stage struct {
	Name string
	From Source
	// Steps are the instructions that change files. The others only change Config.
	Steps  []Step
	Config v1.Config
}

// Source is an earlier stage or a named image. With neither, it is the empty
// image for FROM, and the build's own files for COPY.
type Source struct {
	Stage *Stage
	Image string
}

// A Step has one of Run, Copy and Folder.
type Step struct {
	Line int
	// Text is the instruction as written, for logs.
	Text   string
	Run    *Run
	Copy   *Copy
	Folder *Folder
}

// Folder is made, with its parents, if it is missing. What is made belongs to User.
type Folder struct {
	Path, User string
}

// Plan returns the stages that the target needs, each after those that it uses and the target last.
func Plan(dockerfile []byte, options Options) ([]*Stage, error) {
	f, err := parse(dockerfile)
	if err != nil {
		return nil, err
	}
	target := len(f.stages) - 1
	if options.Target != "" {
		if target = f.find(strings.ToLower(options.Target)); target < 0 {
			return nil, fmt.Errorf("the Dockerfile has no stage named %q", options.Target)
		}
	}
	p := &planner{file: f, Options: options, done: map[int]*scope{}, images: map[string]v1.Config{}}
	p.top = &scope{planner: p, variables: map[string]string{}}
	for _, side := range []string{"BUILD", "TARGET"} {
		p.top.variables[side+"OS"] = "linux"
		p.top.variables[side+"ARCH"] = options.Architecture
		p.top.variables[side+"PLATFORM"] = "linux/" + options.Architecture
	}
	for _, arg := range f.globals {
		if err := p.top.apply(arg); err != nil {
			return nil, at(arg.Location(), err)
		}
	}
	if _, err := p.stage(target); err != nil {
		return nil, err
	}
	return p.order, nil
}

type planner struct {
	*file
	Options
	top      *scope // what comes before the first FROM
	done     map[int]*scope
	order    []*Stage
	images   map[string]v1.Config
	expanded int // bytes
}

func (p *planner) stage(number int) (*scope, error) {
	if s, ok := p.done[number]; ok {
		return s, nil
	}
	written := p.stages[number]
	s, err := p.begin(number, written)
	if err != nil {
		return nil, at(written.Location, err)
	}
	for _, command := range written.Commands {
		if err := s.apply(command); err != nil {
			return nil, at(command.Location(), err)
		}
	}
	p.done[number], p.order = s, append(p.order, s.Stage)
	return s, nil
}

// begin carries out FROM.
func (p *planner) begin(number int, written *instructions.Stage) (*scope, error) {
	platform, err := p.top.expand(written.Platform)
	if err != nil {
		return nil, err
	}
	if ours := "linux/" + p.Architecture; platform != "" && !strings.HasPrefix(plainPlatform.Replace(strings.ToLower(platform))+"/", ours+"/") {
		return nil, fmt.Errorf("this fleet builds for %s, not %q", ours, platform)
	}
	name, err := p.top.expand(written.BaseName)
	if err != nil {
		return nil, err
	}
	s := &scope{planner: p, number: number, Stage: &Stage{Name: written.Name}, variables: map[string]string{}}
	switch parent := p.find(strings.ToLower(name)); {
	case name == "":
		return nil, fmt.Errorf("%s is empty", written.BaseName)
	case parent >= 0 && parent < number:
		base, err := p.stage(parent)
		if err != nil {
			return nil, err
		}
		s.From.Stage = base.Stage
		return s, s.inherit(base.Config, base.variables)
	case name == "scratch":
		return s, s.inherit(v1.Config{}, nil)
	}
	base, err := p.image(name)
	if err != nil {
		return nil, err
	}
	if len(base.OnBuild) > 0 {
		return nil, fmt.Errorf("%q has ONBUILD instructions, which are not supported", name)
	}
	s.From.Image = name
	return s, s.inherit(base, nil)
}

var plainPlatform = strings.NewReplacer("x86_64", "amd64", "x86-64", "amd64", "aarch64", "arm64")

func (p *planner) image(name string) (v1.Config, error) {
	if known, ok := p.images[name]; ok {
		return known, nil
	}
	found, err := p.Image(name)
	p.images[name] = found
	return found, err
}

// source finds what COPY --from names, for the stage with the given number.
func (p *planner) source(from string, user int) (Source, error) {
	name, err := p.top.expand(from)
	if err != nil || from == "" {
		return Source{}, err
	}
	number, err := strconv.Atoi(name)
	if err != nil {
		if number = p.find(strings.ToLower(name)); number < 0 {
			if slices.Contains([]string{"", "scratch"}, name) {
				return Source{}, errors.New("COPY --from names nothing that has files")
			}
			_, err := p.image(name)
			return Source{Image: name}, err
		}
	}
	if number < 0 || number >= user {
		return Source{}, fmt.Errorf("COPY --from=%s names no stage that comes before this one", name)
	}
	earlier, err := p.stage(number)
	if err != nil {
		return Source{}, err
	}
	return Source{Stage: earlier.Stage}, nil
}
