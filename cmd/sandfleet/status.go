package main

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"

	"github.com/sandfleet/sandfleet/client"
	"github.com/sandfleet/sandfleet/schema"
)

func statusCommand() *cobra.Command {
	var watch, asJSON bool
	interval := milliseconds(2000)
	cmd := &cobra.Command{
		Use:   "status",
		Short: "Show a fleet's tiers, backlog and workers",
		Long: `Show the tiers, backlog and workers of the fleet at SANDFLEET_URL
(default http://127.0.0.1:8642), with the key in SANDFLEET_API_KEY.`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			fleet, err := client.New("", client.WithRetries(0))
			if err != nil {
				return err
			}
			defer fleet.Close()
			show := func() error { return showStatus(cmd.Context(), fleet, cmd.OutOrStdout(), asJSON) }
			if !watch {
				return show()
			}
			watchStatus(cmd, time.Duration(interval)*time.Millisecond, !asJSON, show)
			return nil
		},
	}
	cmd.Flags().BoolVarP(&watch, "watch", "w", false, "keep showing it until Ctrl-C, through outages too")
	cmd.Flags().Var(&interval, "interval", "time between views with --watch")
	cmd.Flag("interval").DefValue = "2s"
	cmd.Flags().BoolVar(&asJSON, "json", false, "print each view as a line of JSON")
	return cmd
}

func watchStatus(cmd *cobra.Command, interval time.Duration, titled bool, show func() error) {
	ctx, out := cmd.Context(), cmd.OutOrStdout()
	for separator := ""; ctx.Err() == nil; separator = "\n" {
		if isTerminal(out) {
			separator = "\x1b[H\x1b[J"
		}
		if titled {
			fmt.Fprintf(out, "%s%s\n\n", separator, time.Now().Format(time.DateTime))
		}
		if err := show(); err != nil && ctx.Err() == nil {
			fmt.Fprintln(cmd.ErrOrStderr(), "sandfleet:", err)
		}
		select {
		case <-time.After(interval):
		case <-ctx.Done():
		}
	}
}

func showStatus(ctx context.Context, fleet *client.Client, w io.Writer, asJSON bool) error {
	ctx, cancel := context.WithTimeout(ctx, 15*time.Second)
	defer cancel()
	status, err := fleet.Fleet(ctx)
	if err != nil {
		return fmt.Errorf("ask for the fleet's status: %w", err)
	}
	if asJSON {
		return printJSON(w, status)
	}
	return printStatus(w, status)
}

func printStatus(w io.Writer, status schema.Fleet) error {
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "TIER\tWORKERS\tSLOTS\tRUNNING\tWARM\tBACKLOG\tOLDEST JOB")
	for _, t := range status.Tiers {
		oldest := "-"
		if t.OldestJobMS > 0 {
			oldest = (time.Duration(t.OldestJobMS) * time.Millisecond).Round(100 * time.Millisecond).String()
		}
		fmt.Fprintf(table, "%s\t%d\t%d\t%d\t%d\t%d\t%s\n", t.Tier, t.Workers, t.Slots, t.Running, t.Warm, t.Backlog, oldest)
	}
	if len(status.Workers) == 0 {
		fmt.Fprintln(table, "\nNo worker is alive. Start one with `sandfleet worker`.")
		return table.Flush()
	}
	fmt.Fprintln(table, "\nWORKER\tVERSION\tSLOTS\tRUNNING\tSESSIONS\tTIER\tIMAGE\tISOLATION\tWARM\tSTATE")
	for _, worker := range status.Workers {
		lead := fmt.Sprintf("%s\t%s\t%d\t%d\t%d", printable(worker.Name), printable(worker.Version), worker.Slots, worker.Running, worker.Sessions)
		state := workerState(worker)
		if len(worker.Pools)+len(worker.Catalogue) == 0 {
			fmt.Fprintf(table, "%s\t-\t-\t-\t-\tno pools\n", lead)
		}
		for _, p := range worker.Pools {
			fmt.Fprintf(table, "%s\t%s\t%s\t%s\t%d\t%s\n", lead, p.Tier, printable(cmp.Or(p.Image, "host")),
				printable(cmp.Or(p.Isolation, "-")), p.Warm, printable(cmp.Or(p.Problem, state)))
			lead = "\t\t\t\t"
		}
		for _, p := range worker.Catalogue {
			fmt.Fprintf(table, "%s\t%s\tcatalogue (%d loaded, %d MiB)\t%s\t%d\t%s\n", lead, p.Tier, p.Loaded, p.CacheBytes>>20,
				printable(p.Isolation), p.Warm, printable(cmp.Or(p.Problem, state)))
			lead = "\t\t\t\t"
		}
	}
	return table.Flush()
}
