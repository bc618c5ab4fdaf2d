package main

import (
	"context"
	"errors"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/sandfleet/sandfleet/client"
	"github.com/sandfleet/sandfleet/cmd/sandfleet/internal/runcmd"
	"github.com/sandfleet/sandfleet/internal/wire"
	"github.com/sandfleet/sandfleet/schema"
)

func runCommand() *cobra.Command {
	var o runOptions
	cmd := &cobra.Command{
		Use:   "run [FILE | -c CODE | --command] [-- ARG...]",
		Short: "Run a program in a sandbox and exit with its code",
		Long: `Run a program in a sandbox, print its output as it comes, and exit with its code.

It runs on the fleet at SANDFLEET_URL (http://, https:// or nats://), with the key in
SANDFLEET_API_KEY. With neither set, it runs on a throwaway fleet inside this process,
or with --snapshot on "sandfleet dev".
Stdin is read to its end and passed on, unless it is a terminal. Ctrl-C cancels the job.

Other exit codes: 124 out of time, 125 refused or not run, 126 did not compile,
130 canceled, 137 out of memory, 152 out of processor time, 128+N ended by signal N.`,
		Example: `  sandfleet run -c 'print(6 * 7)'
  sandfleet run report.py --file sales.csv --collect '*.json' --timeout 2m
  echo 3 4 | sandfleet run add.sh -- --verbose
  sandfleet run --user root --cwd /etc --command -- ls -l`,
	}
	o.bindJob(cmd.Flags())
	return o.runBy(cmd)
}

// runBy makes cmd run the program, and exit with its code.
func (o *runOptions) runBy(cmd *cobra.Command) *cobra.Command {
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		console := &runcmd.Console{Stdout: cmd.OutOrStdout(), Stderr: cmd.ErrOrStderr()}
		code, err := o.run(cmd, args, console)
		switch {
		case errors.Is(err, syscall.EPIPE):
			code = runcmd.ExitBrokenPipe
		case err != nil && cmd.Context().Err() != nil:
			code = runcmd.ExitInterrupted
		case err != nil:
			if refusal, ok := errors.AsType[*schema.Error](err); ok && o.json {
				_ = printJSON(console.Stdout, wire.Refused{Error: refusal})
			}
			console.Notef("%v", err)
			code = runcmd.ExitFailed
		}
		if code == 0 {
			return nil
		}
		return exitCode(code)
	}
	// The usual 1 would pass for the program's own failure.
	cmd.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		(&runcmd.Console{Stderr: cmd.ErrOrStderr()}).Notef("%v; a program's own flags go after --", err)
		return exitCode(runcmd.ExitFailed)
	})
	return cmd
}

func (o *runOptions) run(cmd *cobra.Command, args []string, console *runcmd.Console) (int, error) {
	// A closed pipe must end the job and the embedded fleet, not just this process.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	ctx, stop := context.WithCancelCause(cmd.Context())
	defer stop(nil)

	req, err := o.request(cmd, args)
	if err != nil {
		return 0, err
	}
	fleet, release, err := o.connect(ctx)
	if err != nil {
		return 0, err
	}
	defer release()

	emit := func(e schema.Event) {
		if o.json {
			return
		}
		if err := console.Event(e); err != nil {
			stop(err)
		}
	}
	stream := fleet.Stream
	if o.cell {
		stream = fleet.Session(args[0]).Stream
	}
	res, err := stream(ctx, req, emit)
	if runcmd.RefusesModes(err) {
		console.Notef("this fleet's release has no file modes, so the files are not executable there")
		res, err = stream(ctx, runcmd.WithoutModes(req), emit)
	}
	if ctx.Err() != nil && cmd.Context().Err() == nil {
		return 0, context.Cause(ctx)
	}
	if err != nil && (res.ID == "" || !res.Status.Final()) {
		return 0, err
	}
	return o.report(console, req, res)
}

// connect starts no throwaway fleet for a session or a snapshot, which it could not have.
func (o *runOptions) connect(ctx context.Context) (fleet *client.Client, release func(), err error) {
	if o.cell || o.req.Snapshot != "" {
		return connectStanding()
	}
	return connect(ctx, o.req.Tier, o.req.Image)
}

// report prints and saves what the events did not carry, and returns the exit code.
func (o *runOptions) report(console *runcmd.Console, req schema.Request, res schema.Result) (int, error) {
	saver := runcmd.Saver{Dir: o.out, Saved: func(path string) { console.Notef("saved %s", printable(path)) }}
	code, why := runcmd.Verdict(res)
	codeFile := req.CodeFile()
	if o.cell {
		codeFile = ""
	}
	if o.json {
		return code, errors.Join(printJSON(console.Stdout, res), saver.Files(res.Files, codeFile))
	}
	err := errors.Join(console.Finish(res), saver.Files(res.Files, codeFile), saver.Pictures(res.Outputs))
	if o.cell {
		err = errors.Join(err, reportCell(console, res))
	}
	for _, part := range res.Omitted {
		console.Notef("left out of the result: %s", printable(part))
	}
	if len(req.Collect) > 0 && len(res.Files)+len(res.Omitted) == 0 && code == 0 {
		console.Notef("--collect matched no file in the home folder")
	}
	if why != "" {
		console.Notef("%s", why)
	}
	return code, err
}
