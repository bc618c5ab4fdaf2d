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
	return d.command(cmd, func(cmd *cobra.Command) error {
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
