package main

import (
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/sandfleet/sandfleet/cmd/sandfleet/internal/runcmd"
	"github.com/sandfleet/sandfleet/schema"
)

func sessionRunCommand() *cobra.Command {
	var o runOptions
	cmd := &cobra.Command{
		Use:   "run ID [FILE | -c CODE | --command] [-- ARG...]",
		Short: "Run a cell in a session and exit with its code",
		Long: `Run a cell in a session, print its output as it comes and then its last value, and
exit with its code, as "sandfleet run" does. A paused session resumes first.
Ctrl-C interrupts the cell and keeps the variables.`,
		Example: `  sandfleet session run $id -c 'x = 6 * 7'
  sandfleet session run $id -c 'x'
  sandfleet session run $id --file data.csv --command -- wc -l data.csv`,
	}
	o.cell = true
	o.bindProgram(cmd.Flags())
	cmd.Flags().StringVar(&o.req.Context, "context", "", "run in the interpreter `NAME`, which has variables of its own")
	bindProgramLimits(cmd.Flags(), &o.req.Limits)
	return o.runBy(cmd)
}

// reportCell prints what only a cell's result has.
func reportCell(console *runcmd.Console, res schema.Result) error {
	if res.Restored != nil {
		console.Notef("%s", wentBack(res.Restored))
	}
	if res.StateKept != nil && !*res.StateKept {
		console.Notef("the interpreter restarted, so its variables are gone")
	}
	for _, text := range runcmd.Values(res.Outputs) {
		if _, err := fmt.Fprintln(console.Stdout, text); err != nil {
			return err
		}
	}
	return nil
}

func wentBack(r *schema.Restored) string {
	return "the session's worker died, so it went back to its snapshot of " + r.TakenAt.Local().Format(time.DateTime)
}
