// Command drill breaks a real fleet while it is under load, and checks that
// every accepted job ends with one correct result, that sessions outlive their
// workers, and that nothing is left behind. Run it with `make drill`.
package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/spf13/pflag"

	"github.com/sandfleet/sandfleet/internal/launch"
)

type options struct {
	programs       launch.Programs
	jobs, faults   int
	rate           float64
	sessions       int
	partitions     int
	interval, calm time.Duration
	short          bool
	stages         []stage
	keepLogs       bool
}

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, os.Args[1:])
	stop()
	if err != nil && !errors.Is(err, pflag.ErrHelp) {
		fmt.Fprintln(os.Stderr, "drill failed:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, args []string) error {
	o, err := parse(args)
	if err != nil {
		return err
	}
	isolated, err := enterOwnNetwork()
	if err != nil {
		return err
	}
	l, err := launch.New("sandfleet-drill", o.programs)
	if err != nil {
		return err
	}
	d := &drill{options: o, started: time.Now()}
	err = d.run(ctx, l, isolated)
	keepLogs := o.keepLogs || err != nil && ctx.Err() == nil
	if keepLogs {
		defer fmt.Println("Logs are in", l.Path("logs"))
	}
	return errors.Join(err, l.Close(keepLogs))
}

func parse(args []string) (o options, err error) {
	flags := pflag.NewFlagSet("drill", pflag.ContinueOnError)
	flags.SortFlags = false
	flags.BoolVar(&o.short, "short", false, "each kind of fault once, several at a time, under a lighter load")
	flags.IntVar(&o.jobs, "jobs", 10_000, "go on until this many jobs were sent")
	flags.IntVar(&o.faults, "faults", 20, "go on until this many faults were caused")
	flags.Float64Var(&o.rate, "rate", 40, "jobs a second, or as many as the fleet answers")
	flags.DurationVar(&o.calm, "calm", 0, "how long the load runs undisturbed before each fault")
	flags.IntVar(&o.sessions, "sessions", 0, "keep this many sessions busy; with no fault named, 30 faults strike workers, under fewer jobs")
	flags.DurationVar(&o.interval, "snapshot-every", 0, "the sessions' snapshot_every_ms (default 500ms for each session, and at least 2s)")
	flags.IntVar(&o.partitions, "partitions", 1, "the dispatchers' --partitions")
	flags.BoolVar(&o.keepLogs, "keep-logs", false, "keep the logs of a drill that passes")
	o.programs.Flags(flags)
	flags.Usage = func() {
		fmt.Fprintln(os.Stderr, "Usage: make drill ARGS='[FLAGS] [FAULT[+FAULT]...]'\n\nFaults, of which those joined by + strike together:")
		for _, f := range faults {
			fmt.Fprintf(os.Stderr, "  %-20s %s\n", f.name, f.about)
		}
		fmt.Fprint(os.Stderr, "\nFlags:\n", flags.FlagUsages())
	}
	if err := flags.Parse(args); err != nil {
		return o, err
	}
	names := flags.Args()
	var defaults map[string]string
	switch {
	case o.short:
		names, defaults = append(names, shortDrill...), map[string]string{"jobs": "0", "faults": "0", "rate": "20", "sessions": "4"}
	case len(names) > 0: // These too run once through, unless a flag asks for more.
		defaults = map[string]string{"jobs": "0", "faults": "0", "rate": "20"}
	case o.sessions > 0:
		names, defaults = sessionDrill, map[string]string{"jobs": "0", "faults": "30", "rate": "2"}
	}
	for flag, value := range defaults {
		if !flags.Changed(flag) {
			err = errors.Join(err, flags.Set(flag, value))
		}
	}
	if err != nil || !(o.rate > 0 && o.rate <= 10_000) {
		return o, errors.Join(err, errors.New("--rate must be above 0 and at most 10000"))
	}
	if o.sessions < 0 || o.sessions > 1000 {
		return o, errors.New("--sessions must be from 0 to 1000")
	}
	o.interval = cmp.Or(o.interval, max(time.Duration(o.sessions)*500*time.Millisecond, 2*time.Second))
	if o.interval < 100*time.Millisecond {
		return o, errors.New("--snapshot-every must be at least 100ms")
	}
	o.stages, err = parseStages(names)
	return o, err
}
