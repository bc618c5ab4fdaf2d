package main

import (
	"context"
	"errors"

	"github.com/spf13/cobra"

	"github.com/sandfleet/sandfleet/internal/config"
	"github.com/sandfleet/sandfleet/worker"
)

func workerCommand() *cobra.Command {
	var (
		d     daemon
		bus   natsFlags
		flags workerFlags
	)
	cmd := &cobra.Command{Use: "worker --nats URL", Short: "Run jobs and sessions in sandboxes; run any number"}
	bus.add(cmd.Flags())
	flags.add(cmd.Flags())
	return d.command(cmd, func(cmd *cobra.Command) error {
		systemd := openSystemd(d.log)
		defer systemd.Close()
		collectLessOften()
		server, err := bus.server()
		if err != nil {
			return err
		}
		lock, err := claimDataDir(&flags.Dir, "worker")
		if err != nil {
			return err
		}
		defer lock.Close()
		o, err := flags.options(&d)
		if err != nil {
			return err
		}
		o.NATS = server
		running, err := worker.Start(cmd.Context(), o)
		if err != nil {
			return err
		}
		serving, end := context.WithCancel(cmd.Context())
		defer end()
		refusal := make(chan error, 1)
		go func() {
			if err := running.AwaitJoined(serving); err == nil {
				tellJoined(systemd, d.log)
			} else if serving.Err() == nil {
				refusal <- err
				end()
			}
		}()
		drain, cancel := d.wait(serving, func(file *config.File) error {
			running.Reload(file)
			return nil
		})
		defer cancel()
		err = running.Stop(drain)
		select {
		case refused := <-refusal:
			return errors.Join(refused, err)
		default:
			return err
		}
	})
}
