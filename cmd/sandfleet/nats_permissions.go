package main

import (
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sandfleet/sandfleet/internal/config"
	"github.com/sandfleet/sandfleet/internal/queue"
)

func natsPermissionsCommand() *cobra.Command {
	var (
		path  string
		names []string
	)
	cmd := &cobra.Command{
		Use:   "nats-permissions",
		Short: "Print least-privilege users for a NATS server's configuration",
		Long: "Prints an authorization block with a user for dispatchers, one for each tier's workers, and one for each tenant.\n" +
			"The server reads each password from the environment variable that the block names.",
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			tiers, err := parseTiers(names)
			if err != nil {
				return err
			}
			file, err := config.Load(path)
			if err != nil {
				return err
			}
			tenants := slices.Sorted(maps.Keys(file.Tenants))
			if len(tenants) == 0 {
				tenants = []string{"default"}
			}
			users := []natsUser{{Grant: queue.DispatcherGrant(tenants)}}
			for _, tier := range tiers {
				users = append(users, natsUser{Grant: queue.WorkerGrant(tier)})
			}
			for _, tenant := range tenants {
				if slices.ContainsFunc(users, func(u natsUser) bool { return u.User == tenant }) {
					return fmt.Errorf("the tenant %q has the name of one of the fleet's own NATS users; rename it", tenant)
				}
				users = append(users, natsUser{queue.TenantGrant(tenant), "TENANT_"})
			}
			return printNATSUsers(cmd.OutOrStdout(), users)
		},
	}
	cmd.Flags().StringVar(&path, "config", "", "policy `file` that lists the tenants")
	cmd.Flags().StringSliceVar(&names, "tiers", []string{"process", "container", "microvm"}, "`list` of tiers that have workers")
	return cmd
}

type natsUser struct {
	queue.Grant
	// kind goes before the user's name in that of its password's variable.
	kind string
}

func printNATSUsers(w io.Writer, users []natsUser) error {
	var text strings.Builder
	text.WriteString("authorization {\n  users = [\n")
	for _, u := range users {
		variable := "SANDFLEET_NATS_PASSWORD_" + u.kind + strings.ToUpper(strings.ReplaceAll(u.User, "-", "_"))
		fmt.Fprintf(&text, "    {\n      user: %q\n      password: $%s\n      permissions {\n", u.User, variable)
		for i, subjects := range [][]string{u.Publish, u.Subscribe} {
			fmt.Fprintf(&text, "        %s {\n          allow: [\n", [...]string{"publish", "subscribe"}[i])
			for _, subject := range subjects {
				fmt.Fprintf(&text, "            %q\n", subject)
			}
			text.WriteString("          ]\n        }\n")
		}
		text.WriteString("      }\n    }\n")
	}
	_, err := io.WriteString(w, text.String()+"  ]\n}\n")
	return err
}
