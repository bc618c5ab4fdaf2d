// Command drill breaks a real fleet while it is under load, and checks that
// every accepted job ends with one correct result and that nothing is left
// behind. Run it with `make drill`.
package main

import (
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
	programs     launch.Programs
	jobs, faults int
	rate         float64
	stages       []stage
	keepLogs     bool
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
	short := flags.Bool("short", false, "each kind of fault once, several at a time, under a lighter load")
	flags.IntVar(&o.jobs, "jobs", 10_000, "go on until this many jobs were sent")
	flags.IntVar(&o.faults, "faults", 20, "go on until this many faults were caused")
	flags.Float64Var(&o.rate, "rate", 40, "jobs a second")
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
	if *short || len(names) > 0 {
		// These run once through, unless a flag asks for more.
		for flag, value := range map[string]string{"jobs": "0", "faults": "0", "rate": "20"} {
			if !flags.Changed(flag) {
				err = errors.Join(err, flags.Set(flag, value))
			}
		}
	}
	if *short {
		names = append(names, shortDrill...)
	}
	if err != nil || !(o.rate > 0 && o.rate <= 10_000) {
		return o, errors.Join(err, errors.New("--rate must be above 0 and at most 10000"))
	}
	o.stages, err = parseStages(names)
	return o, err
}
