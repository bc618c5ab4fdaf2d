package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/sandfleet/sandfleet/dispatcher"
)

func dispatcherCommand() *cobra.Command {
	var (
		d     daemon
		bus   natsFlags
		flags dispatcherFlags
	)
	cmd := &cobra.Command{Use: "dispatcher --nats URL", Short: "Serve the API and queue jobs; run any number"}
	bus.add(cmd.Flags())
	flags.add(cmd.Flags())
	cmd.Flags().IntVar(&flags.Storage.Replicas, "replicas", 0, "copies of the queue (default: 3 on a NATS cluster, else 1)")
	cmd.Flags().IntVar(&flags.Storage.Partitions, "partitions", 1, "parts of each tier's queue, which NATS servers lead apart; a tier's count never falls")
	return d.command(cmd, func(cmd *cobra.Command) error {
		if err := checkPartitions(flags.Storage.Partitions); err != nil {
			return err
		}
		o, err := flags.options(&d)
		if err != nil {
			return err
		}
		if o.NATS, err = bus.server(); err != nil {
			return err
		}
		running, err := dispatcher.Start(o)
		if err != nil {
			return err
		}
		fmt.Fprintln(cmd.OutOrStdout(), "HTTP API:", running.URL())
		drain, cancel := d.wait(cmd.Context(), running.Reload)
		defer cancel()
		running.Stop(drain)
		return nil
	})
}
