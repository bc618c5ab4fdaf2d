package dockerfile

import (
	"cmp"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/moby/buildkit/frontend/dockerfile/instructions"
)

const defaultPath = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

// These bound what later steps and stages each get a copy of.
const (
	longestPath  = 4095
	mostSettings = 10_000
	mostShell    = 100
)

// scope is a stage part of the way through its instructions.
type scope struct {
	*Stage
	planner *planner
	number  int
	// variables come from ENV and ARG alike, and the later one holds.
	variables map[string]string
	hasCmd    bool
}

func (s *scope) inherit(base v1.Config, variables map[string]string) error {
	s.Config = *base.DeepCopy()
	for _, entry := range base.Env {
		name, value, _ := strings.Cut(entry, "=")
		s.variables[name] = value
	}
	maps.Copy(s.variables, variables)
	if _, ok := s.variables["PATH"]; !ok {
		return cmp.Or(s.setEnv("PATH", defaultPath), s.checkSettings())
	}
	return s.checkSettings()
}

func (s *scope) apply(command instructions.Command) error {
	switch c := command.(type) {
	case *instructions.ArgCommand:
		return s.declare(c.Args) // one default may use the one before it
	case instructions.SupportsSingleWordExpansion:
		if err := c.Expand(s.expand); err != nil {
			return err
		}
	}
	step := Step{Line: command.Location()[0].Start.Line, Text: fmt.Sprint(command)}
	var err error
	switch c := command.(type) {
	case *instructions.RunCommand:
		step.Run = s.run(c)
	case *instructions.CopyCommand:
		step.Copy, err = s.copy(c)
	case *instructions.AddCommand:
		step.Copy, err = s.add(c)
	case *instructions.WorkdirCommand:
		if s.Config.WorkingDir = s.absolute(c.Path); len(s.Config.WorkingDir) > longestPath {
			return fmt.Errorf("WORKDIR may be a path of %d bytes", longestPath)
		}
		step.Folder = &Folder{Path: s.Config.WorkingDir, User: s.Config.User}
	default:
		return cmp.Or(s.configure(command), s.checkSettings())
	}
	s.Steps = append(s.Steps, step)
	return err
}

func (s *scope) checkSettings() error {
	switch c := &s.Config; {
	case len(c.Labels)+len(c.ExposedPorts)+len(c.Volumes) > mostSettings:
		return fmt.Errorf("an image may have %d labels, ports and volumes", mostSettings)
	case len(c.Shell) > mostShell:
		return fmt.Errorf("SHELL may have %d words", mostShell)
	}
	return nil
}

func (s *scope) absolute(name string) string {
	if path.IsAbs(name) {
		return path.Clean(name)
	}
	return path.Join("/", s.Config.WorkingDir, name)
}

// declare carries out ARG. The caller's value comes first, then the default, then the value from before FROM.
func (s *scope) declare(args []instructions.KeyValuePairOptional) error {
	for _, arg := range args {
		value, ok := s.planner.Args[arg.Key]
		if !ok && arg.Value != nil {
			var err error
			if value, err = s.expand(*arg.Value); err != nil {
				return err
			}
		} else if !ok {
			if value, ok = s.planner.top.variables[arg.Key]; !ok {
				continue
			}
		}
		if err := s.set(arg.Key, value); err != nil {
			return err
		}
	}
	return nil
}

func (s *scope) setEnv(name, value string) error {
	if i := slices.IndexFunc(s.Config.Env, func(entry string) bool { return strings.HasPrefix(entry, name+"=") }); i >= 0 {
		s.Config.Env[i] = name + "=" + value
	} else {
		s.Config.Env = append(s.Config.Env, name+"="+value)
	}
	return s.set(name, value)
}

// configure carries out an instruction that changes no file.
func (s *scope) configure(command instructions.Command) error {
	config := &s.Config
	switch c := command.(type) {
	case *instructions.EnvCommand:
		for _, pair := range c.Env {
			if err := s.setEnv(pair.Key, pair.Value); err != nil {
				return err
			}
		}
	case *instructions.LabelCommand:
		for _, pair := range c.Labels {
			put(&config.Labels, pair.Key, pair.Value)
		}
	case *instructions.MaintainerCommand:
		put(&config.Labels, "org.opencontainers.image.authors", c.Maintainer)
	case *instructions.UserCommand:
		config.User = c.User
	case *instructions.ShellCommand:
		config.Shell = c.Shell
	case *instructions.CmdCommand:
		config.Cmd, s.hasCmd = s.commandLine(c.ShellDependantCmdLine), true
	case *instructions.EntrypointCommand:
		config.Entrypoint = s.commandLine(c.ShellDependantCmdLine)
		if !s.hasCmd {
			config.Cmd = nil // the base's arguments were for another program
		}
	case *instructions.ExposeCommand:
		ports, err := s.expand(strings.Join(c.Ports, " "))
		for port := range strings.FieldsSeq(strings.ToLower(ports)) {
			if len(config.ExposedPorts) > mostSettings {
				break
			}
			number, protocol, _ := strings.Cut(port, "/")
			put(&config.ExposedPorts, number+"/"+cmp.Or(protocol, "tcp"), struct{}{})
		}
		return err
	case *instructions.VolumeCommand:
		for _, volume := range c.Volumes {
			put(&config.Volumes, volume, struct{}{})
		}
	case *instructions.StopSignalCommand:
		config.StopSignal = c.Signal
	case *instructions.HealthCheckCommand:
		h := c.Health
		config.Healthcheck = &v1.HealthConfig{Test: h.Test, Interval: h.Interval, Timeout: h.Timeout, StartPeriod: h.StartPeriod, Retries: h.Retries}
	default:
		return fmt.Errorf("%s is not supported", strings.ToUpper(command.Name()))
	}
	return nil
}

func put[V any](m *map[string]V, key string, value V) {
	if *m == nil {
		*m = map[string]V{}
	}
	(*m)[key] = value
}
