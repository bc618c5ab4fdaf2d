package main

import (
	"cmp"
	"fmt"
	"io"
	"strconv"
	"strings"
	"unicode"

	"github.com/spf13/cobra"

	"github.com/sandfleet/sandfleet/internal/verdict"
	"github.com/sandfleet/sandfleet/schema"
)

func logsCommand() *cobra.Command {
	var wait, code, build, raw bool
	cmd := fleetCommand("logs ID", "Print what a job or a cell wrote, or an image's build", oneArg("execution", "ID"), func(f fleetCall, args []string) error {
		out := logWriter{f, raw}
		switch {
		case code:
			return out.program(args[0])
		case build:
			return out.build(args[0])
		case wait:
			return out.result(f.Wait(f.ctx, args[0]))
		}
		return out.result(f.Result(f.ctx, args[0]))
	})
	cmd.Example = "  sandfleet logs $id\n  sandfleet logs --code $id\n  sandfleet logs --build my-image"
	cmd.Flags().BoolVarP(&wait, "wait", "w", false, "wait for it to end")
	cmd.Flags().BoolVar(&code, "code", false, "print its code or command instead")
	cmd.Flags().BoolVar(&build, "build", false, "take the argument as an image's name, and print the log of its latest build")
	cmd.Flags().BoolVar(&raw, "raw", false, "print the exact bytes, control characters too, which a terminal would obey")
	bindTenantFlag(cmd)
	cmd.MarkFlagsMutuallyExclusive("wait", "code", "build")
	return cmd
}

// logWriter prints text that a tenant or its program made.
type logWriter struct {
	fleetCall
	raw bool
}

func (l logWriter) write(to io.Writer, text string, exact []byte) {
	switch {
	case !l.raw:
		text = withoutControls(text)
	case len(exact) > 0:
		text = string(exact)
	}
	_, _ = io.WriteString(to, text)
}

func (l logWriter) notef(format string, args ...any) {
	fmt.Fprintln(l.cmd.ErrOrStderr(), "sandfleet:", printable(fmt.Sprintf(format, args...)))
}

func (l logWriter) result(result schema.Result, err error) error {
	if err != nil {
		return err
	}
	if l.json {
		return printJSON(l.cmd.OutOrStdout(), result)
	}
	l.write(l.cmd.ErrOrStderr(), verdict.CompilerOutput(result), nil)
	l.outcome(result.Outcome)
	for i, each := range result.Cases {
		l.notef("case %d: %s", i+1, each.Status)
		l.outcome(each)
	}
	switch {
	case !result.Status.Final():
		l.notef("it is %s, and its output is kept once it ends; add --wait", result.Status)
	case result.ExitCode != nil && *result.ExitCode != 0:
		l.notef("%s: exit code %d", result.Status, *result.ExitCode)
	case result.Status != schema.StatusOK:
		l.notef("%s", strings.TrimSuffix(string(result.Status)+": "+cmp.Or(result.Reason, result.Signal), ": "))
	}
	return nil
}

func (l logWriter) outcome(o schema.Outcome) {
	l.write(l.cmd.OutOrStdout(), o.Stdout, o.StdoutBytes)
	l.write(l.cmd.ErrOrStderr(), o.Stderr, o.StderrBytes)
	if e := o.Exception; e != nil && !strings.Contains(o.Stderr, e.Name) { // A cell's is not on its stderr.
		l.write(l.cmd.ErrOrStderr(), strings.TrimRight(e.Traceback, "\n")+"\n", nil)
	}
	if dropped := o.StdoutDroppedBytes + o.StderrDroppedBytes; dropped > 0 {
		l.notef("%d bytes of output were not kept", dropped)
	}
	if more := len(o.Outputs) + len(o.Files); more > 0 {
		l.notef("it also has values, plots or files (%d), which --json shows", more)
	}
}

func (l logWriter) program(id string) error {
	e, err := l.Execution(l.ctx, id)
	switch {
	case err != nil:
		return err
	case l.json:
		return printJSON(l.cmd.OutOrStdout(), e)
	case e.Program.Command != nil:
		l.write(l.cmd.OutOrStdout(), fmt.Sprintf("%q\n", append(e.Program.Command, e.Program.Args...)), nil)
	case e.Program.Code == "":
		l.notef("no code was kept with it")
	default:
		l.write(l.cmd.OutOrStdout(), strings.TrimSuffix(e.Program.Code, "\n")+"\n", nil)
	}
	if e.Program.Truncated {
		l.notef("only the start was kept")
	}
	return nil
}

func (l logWriter) build(name string) error {
	log, err := l.BuildLog(l.ctx, name)
	switch {
	case err != nil:
		return err
	case l.json:
		return printJSON(l.cmd.OutOrStdout(), log)
	case log.Truncated:
		l.notef("only the end was kept")
	}
	if l.write(l.cmd.OutOrStdout(), log.Log, nil); log.Error != "" {
		l.notef("the build failed: %s", log.Error)
	}
	return nil
}

// withoutControls escapes all that could steer a terminal, but for tabs and line ends.
func withoutControls(text string) string {
	var safe strings.Builder
	for _, r := range strings.ReplaceAll(text, "\r\n", "\n") {
		if r != '\n' && r != '\t' && unicode.In(r, unicode.Cc, unicode.Bidi_Control) {
			safe.WriteString(strings.Trim(strconv.QuoteRuneToASCII(r), "'"))
		} else {
			safe.WriteRune(r)
		}
	}
	return safe.String()
}
