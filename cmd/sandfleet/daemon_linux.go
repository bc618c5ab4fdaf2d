package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/spf13/cobra"

	"github.com/sandfleet/sandfleet/internal/budget"
	"github.com/sandfleet/sandfleet/internal/config"
	"github.com/sandfleet/sandfleet/internal/telemetry"
)

// daemon is what dev, dispatcher and worker have in common.
type daemon struct {
	configPath, logLevel, auditPath string
	blobStore                       string
	logJSON                         bool
	drainTimeout                    time.Duration
	budgetMB, parts                 int64

	log, audit hclog.Logger
	policy     *config.File
	telemetry  *telemetry.Telemetry
	hangups    chan os.Signal
}

// command makes cmd run serve, with the daemon set up around it.
func (d *daemon) command(cmd *cobra.Command, serve func(*cobra.Command) error) *cobra.Command {
	flags := cmd.Flags()
	if cmd.Name() == "dev" {
		d.parts = 2
	}
	flags.StringVar(&d.configPath, "config", "", "policy `file`; SIGHUP reads it again")
	flags.StringVar(&d.logLevel, "log-level", "info", "least `level` to log: debug, info, warn or error")
	flags.BoolVar(&d.logJSON, "log-json", false, "log lines of JSON")
	flags.StringVar(&d.auditPath, "audit-log", "", "`file` to append a line of JSON to for each execution (default: the log)")
	flags.DurationVar(&d.drainTimeout, "drain-timeout", time.Minute, "how long work in hand may take to finish after SIGTERM")
	flags.StringVar(&d.blobStore, "blob-store", "", "`URL` of a bucket for snapshots, the same in the whole fleet: s3://NAME or file:///FOLDER (default: NATS)")
	flags.Int64Var(&d.budgetMB, "budget-mb", budget.DefaultBytes>>20, "memory for the requests and results in hand, in MiB; more of them wait")
	cmd.Args = cobra.NoArgs
	cmd.RunE = func(cmd *cobra.Command, _ []string) (err error) {
		if d.budgetMB < 1 || d.budgetMB > 1<<30 {
			return errors.New("--budget-mb must be a number of MiB, and at least 1")
		}
		d.hangups = make(chan os.Signal, 1)
		signal.Notify(d.hangups, syscall.SIGHUP)
		if err := d.openLogs(); err != nil {
			return err
		}
		if d.policy, err = config.Load(d.configPath); err != nil {
			return err
		}
		if d.telemetry, err = telemetry.Start(cmd.Context(), "sandfleet-"+cmd.Name(), d.log); err != nil {
			return err
		}
		defer closeTelemetry(d.telemetry, d.log)
		return serve(cmd)
	}
	return cmd
}

// budgetBytes is that of a dispatcher or a worker. Where one process is both, each has half.
func (d *daemon) budgetBytes() int64 { return d.budgetMB << 20 / max(d.parts, 1) }

func closeTelemetry(t *telemetry.Telemetry, log hclog.Logger) {
	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Second)
	defer cancel()
	if err := t.Close(ctx); err != nil {
		log.Warn("could not send the last telemetry", "error", err)
	}
}

func (d *daemon) openLogs() error {
	level := hclog.LevelFromString(d.logLevel)
	if level == hclog.NoLevel {
		return fmt.Errorf("there is no log level %q; choose debug, info, warn or error", d.logLevel)
	}
	d.log = hclog.New(&hclog.LoggerOptions{Level: level, JSONFormat: d.logJSON})
	d.audit = d.log.Named("audit")
	if d.auditPath != "" {
		file, err := os.OpenFile(d.auditPath, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
		if err != nil {
			return fmt.Errorf("--audit-log: %w", err)
		}
		d.audit = hclog.New(&hclog.LoggerOptions{Name: "audit", JSONFormat: true, Output: file})
	}
	return nil
}

// wait passes the policy to reload at each SIGHUP, until ctx ends. It returns
// the time that is then left for draining.
func (d *daemon) wait(ctx context.Context, reload func(*config.File) error) (context.Context, context.CancelFunc) {
	for {
		select {
		case <-ctx.Done():
			d.log.Info("draining; a second signal ends the process at once", "timeout", d.drainTimeout.String())
			return context.WithTimeout(context.WithoutCancel(ctx), d.drainTimeout)
		case <-d.hangups:
		}
		file, err := config.Load(d.configPath)
		if err == nil {
			err = file.CheckReplaces(d.policy)
		}
		if err == nil {
			err = reload(file)
		}
		if err != nil {
			d.log.Error("kept the old policy, since the new one cannot be used", "error", err)
		} else {
			d.policy = file
			d.log.Info("reloaded the policy", "tenants", len(file.Tenants), "networks", len(file.Networks))
		}
	}
}
