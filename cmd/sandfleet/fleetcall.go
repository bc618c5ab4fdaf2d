package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"

	"github.com/sandfleet/sandfleet/client"
	"github.com/sandfleet/sandfleet/internal/wire"
	"github.com/sandfleet/sandfleet/schema"
)

// fleetCall is one run of a command that calls a standing fleet.
type fleetCall struct {
	*client.Client
	ctx  context.Context
	cmd  *cobra.Command
	json bool
}

func fleetGroup(name, short, example string, commands ...*cobra.Command) *cobra.Command {
	group := &cobra.Command{
		Use:   name,
		Short: short,
		Long: short + `.

It uses the fleet at SANDFLEET_URL (default http://127.0.0.1:8642, which is
"sandfleet dev"), with the key in SANDFLEET_API_KEY.`,
		Example: example,
		// Without these a mistyped subcommand would print help and succeed.
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	group.AddCommand(commands...)
	return group
}

// fleetCommand returns a command that has --json, under which a refusal is printed too.
func fleetCommand(use, short string, args cobra.PositionalArgs, run func(fleetCall, []string) error) *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use: use, Short: short, Args: args,
		RunE: func(cmd *cobra.Command, args []string) error {
			fleet, err := client.New("")
			if err == nil {
				defer fleet.Close()
				if tenant := cmd.Flag("tenant"); tenant != nil {
					fleet = fleet.For(tenant.Value.String())
				}
				err = run(fleetCall{Client: fleet, ctx: cmd.Context(), cmd: cmd, json: asJSON}, args)
			}
			if refusal, ok := errors.AsType[*schema.Error](err); ok && asJSON {
				_ = printJSON(cmd.OutOrStdout(), wire.Refused{Error: refusal})
			}
			return err
		},
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print the fleet's answer as JSON")
	return cmd
}

// bindTenantFlag is for a fleetCommand, which heeds it.
func bindTenantFlag(cmd *cobra.Command) {
	cmd.Flags().String("tenant", "", "for an operator, the `NAME` of the tenant whose work is meant")
}

func someIDs(what string) cobra.PositionalArgs {
	return func(cmd *cobra.Command, ids []string) error {
		if len(ids) == 0 || slices.Contains(ids, "") {
			return fmt.Errorf("name one %s or more, as in `%s ID`", what, cmd.CommandPath())
		}
		return nil
	}
}

// deleteCommand goes on past an id that fails.
func deleteCommand(what string, remove func(*client.Client, context.Context, string) error) *cobra.Command {
	return fleetCommand("delete ID...", "Delete "+what+"s", someIDs(what), func(f fleetCall, ids []string) (err error) {
		for _, id := range ids {
			err = errors.Join(err, remove(f.Client, f.ctx, id))
		}
		if err != nil {
			return err
		}
		return f.ids(struct{}{})
	})
}

// ids prints one id a line, for scripts, or else the whole answer as JSON.
func (f fleetCall) ids(answer any, ids ...string) error {
	rows := make([][]string, len(ids))
	for i, id := range ids {
		rows[i] = []string{id}
	}
	return f.table(answer, rows)
}

// table prints the rows, or else the whole answer as JSON.
func (f fleetCall) table(answer any, rows [][]string) error {
	if f.json {
		return printJSON(f.cmd.OutOrStdout(), answer)
	}
	table := tabwriter.NewWriter(f.cmd.OutOrStdout(), 0, 0, 2, ' ', 0)
	for _, row := range rows {
		for i, cell := range row {
			row[i] = printable(cmp.Or(cell, "-"))
		}
		fmt.Fprintln(table, strings.Join(row, "\t"))
	}
	return table.Flush()
}

func localTime(t time.Time) string {
	if t.IsZero() {
		return ""
	}
	return t.Local().Format(time.DateTime)
}
