package main

import (
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"golang.org/x/term"

	"github.com/sandfleet/sandfleet/cmd/sandfleet/internal/runcmd"
	"github.com/sandfleet/sandfleet/internal/wire"
	"github.com/sandfleet/sandfleet/schema"
)

type runOptions struct {
	req                 schema.Request
	files, env, labels  []string
	out                 string
	json, cold, command bool
	// cell is true if the first argument is the session to run in.
	cell bool
}

// bindProgram adds the flags that jobs and cells share.
func (o *runOptions) bindProgram(flags *pflag.FlagSet) {
	flags.SortFlags = false
	req := &o.req
	flags.StringVarP(&req.Code, "code", "c", "", "the program itself, in place of FILE")
	flags.StringVarP((*string)(&req.Language), "language", "l", "", "such as python, bash, cpp, java or pytest (default: by FILE's ending, else python)")
	flags.BoolVar(&o.command, "command", false, "run the words after -- as a command of the image, in place of FILE")
	flags.StringVarP((*string)(&req.User), "user", "u", "", "user or root (default user)")
	flags.StringVar(&req.Cwd, "cwd", "", "start the program in the sandbox's `FOLDER` (default /home/user)")
	flags.StringArrayVarP(&o.env, "env", "e", nil, "set `NAME=VALUE`, or pass NAME on from here; repeatable")
	flags.StringArrayVarP(&o.files, "file", "f", nil, "copy the file or folder `LOCAL[=PATH]` into the home folder; repeatable")
	flags.StringArrayVar(&req.Collect, "collect", nil, "bring back the files that match `GLOB`; repeatable")
	flags.StringVarP(&o.out, "out", "o", ".", "save collected files and plots in `DIR`")
	flags.Var((*milliseconds)(&req.CompileLimits.TimeoutMS), "compile-timeout", "wall time for the compiler (default 30s)")
	flags.BoolVar(&o.json, "json", false, "print the whole result as JSON, in place of the output")
}

func (o *runOptions) bindJob(flags *pflag.FlagSet) {
	req := &o.req
	o.bindProgram(flags)
	flags.StringVar((*string)(&req.Tier), "tier", "", "isolation: process, container or microvm (default: the fleet's)")
	flags.StringVar(&req.Image, "image", "", "image to run in (default: the fleet's)")
	flags.StringVar(&req.Snapshot, "snapshot", "", "start with the files of the snapshot `ID`, in place of an image")
	flags.BoolVar(&req.Disk, "disk", false, "give the program a private, writable root on disk; --user root and --snapshot imply it")
	flags.StringVar(&req.Network, "network", "", "network profile that the operator granted (default: no network)")
	flags.StringArrayVar(&o.labels, "label", nil, "add the label `KEY=VALUE`; repeatable")
	flags.BoolVar(&o.cold, "cold", false, "run in a newly started interpreter")
	bindProgramLimits(flags, &req.Limits)
	bindSandboxLimits(flags, &req.Limits, "256, or 4096 with --disk")
	flags.Int64Var(&req.CompileLimits.MemoryMB, "compile-memory-mb", 0, "memory for the compiler, in MiB (default 1024)")
	flags.Var((*milliseconds)(&req.QueueTimeoutMS), "queue-timeout", "longest wait for a worker (default 10m)")
}

// request builds and validates the request. It gives way to Ctrl-C even while
// a pipe holds it up.
func (o *runOptions) request(cmd *cobra.Command, args []string) (schema.Request, error) {
	done := make(chan error, 1)
	go func() { done <- o.load(cmd, args) }()
	select {
	case err := <-done:
		return o.req, err
	case <-cmd.Context().Done():
		return schema.Request{}, cmd.Context().Err()
	}
}

func (o *runOptions) load(cmd *cobra.Command, args []string) (err error) {
	var inputs runcmd.Inputs
	if err := checkLimitFlags(cmd); err != nil {
		return err
	}
	if err := o.loadProgram(cmd, args, &inputs); err != nil {
		return err
	}
	if o.req.Env, err = parseEnv(o.env); err != nil {
		return err
	}
	if o.req.Labels, err = wire.ParseLabels(o.labels); err != nil {
		return err
	}
	for _, spec := range o.files {
		files, err := inputs.Files(spec)
		if err != nil {
			return err
		}
		o.req.Files = append(o.req.Files, files...)
	}
	if o.cold {
		o.req.Warm = new(false)
	}
	validate := o.req.Validate
	if o.cell {
		validate = o.req.ValidateCell
	}
	if err := validate(); err != nil || isTerminal(cmd.InOrStdin()) {
		return err
	}
	stdin, err := inputs.Read("stdin", cmd.InOrStdin())
	o.req.Stdin = string(stdin)
	return err
}

func (o *runOptions) loadProgram(cmd *cobra.Command, args []string, inputs *runcmd.Inputs) (err error) {
	name, source, beforeDash := "the code", []byte(o.req.Code), cmd.ArgsLenAtDash()
	if o.cell {
		if len(args) == 0 || args[0] == "" || beforeDash == 0 {
			return errors.New("there is no session; name it first, as in: sandfleet session run ID -c 'print(6 * 7)'")
		}
		args, beforeDash = args[1:], beforeDash-1
	}
	switch inline := cmd.Flag("code").Changed; {
	case o.command && inline:
		return errors.New("there is both -c and --command; give one program")
	case o.command && len(args) == 0:
		return errors.New("there is no command; put it after --, as in: --command -- ls -l")
	case o.command:
		o.req.Command = args
		return nil
	case inline && len(args) > 0 && beforeDash != 0:
		return fmt.Errorf("there is both -c and the file %q; give one program, and put its arguments after --", args[0])
	case inline:
	case len(args) == 0:
		return errors.New("there is no program; name a FILE (- for stdin), or give the code, as in: -c 'print(6 * 7)'")
	case args[0] == "-":
		name, args = "stdin", args[1:]
		source, err = inputs.Read(name, cmd.InOrStdin())
	default:
		name, args = args[0], args[1:]
		if source, err = inputs.ReadFile(name); errors.Is(err, os.ErrNotExist) {
			err = fmt.Errorf("there is no file %q; name a program's file, or give the code itself with -c", name)
		}
	}
	if err != nil {
		return err
	}
	o.req.Args = args
	return runcmd.SetProgram(&o.req, name, source)
}

func parseEnv(settings []string) (map[string]string, error) {
	env := map[string]string{}
	for _, setting := range settings {
		name, value, ok := strings.Cut(setting, "=")
		if !ok {
			if value, ok = os.LookupEnv(name); !ok {
				return nil, fmt.Errorf("--env %s is not set here; write it as NAME=VALUE", name)
			}
		}
		env[name] = value
	}
	return env, nil
}

func isTerminal(stream any) bool {
	f, ok := stream.(*os.File)
	return ok && term.IsTerminal(int(f.Fd()))
}

// milliseconds is a flag that takes a positive duration, or a number of seconds.
type milliseconds int64

func (m *milliseconds) Type() string   { return "duration" }
func (m *milliseconds) String() string { return strconv.FormatInt(int64(*m), 10) }

func (m *milliseconds) Set(text string) error {
	if _, err := strconv.ParseFloat(text, 64); err == nil {
		text += "s"
	}
	d, err := time.ParseDuration(text)
	if err != nil || d < time.Millisecond {
		return errors.New("use a positive duration, such as 500ms, 10s or 2m")
	}
	*m = milliseconds(d.Milliseconds())
	return nil
}
