package main

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sandfleet/sandfleet/internal/config"
	"github.com/sandfleet/sandfleet/internal/queue"
	"github.com/sandfleet/sandfleet/schema"
)

func natsPermissionsCommand() *cobra.Command {
	var (
		path       string
		names      []string
		accounts   bool
		store      accountFlags
		partitions int
	)
	cmd := &cobra.Command{
		Use:   "nats-permissions",
		Short: "Print least-privilege users for a NATS server's configuration",
		Long: "Prints an authorization block with a user for dispatchers, one for each tier's workers, and one for each tenant.\n" +
			"The server reads each password from the environment variable that the block names.\n" +
			"With --accounts it prints an account for each tier instead, so that a worker's credentials can harm no other tier.",
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			tiers, err := parseTiers(names)
			if err != nil {
				return err
			}
			if err := checkPartitions(partitions); err != nil {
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
			users := []natsUser{dispatcherUser(queue.DispatcherGrant(tenants, partitions))}
			for _, tier := range tiers {
				users = append(users, workerUser(tier, partitions))
			}
			for _, tenant := range tenants {
				if slices.ContainsFunc(users, func(u natsUser) bool { return u.User == tenant }) {
					return fmt.Errorf("the tenant %q has the name of one of the fleet's own NATS users; rename it", tenant)
				}
			}
			text := "authorization {\n" + usersBlock(append(users, tenantUsers(tenants)...), "  ") + "}\n"
			if accounts {
				if err := store.check(); err != nil {
					return err
				}
				fmt.Fprint(cmd.ErrOrStderr(), accountsAdvice)
				text = store.accounts(tiers, tenants, partitions)
			} else if store != (accountFlags{}) {
				return errors.New("--max-store-mb and --replicas are for --accounts")
			}
			_, err = io.WriteString(cmd.OutOrStdout(), text)
			return err
		},
	}
	cmd.Flags().StringVar(&path, "config", "", "policy `file` that lists the tenants")
	cmd.Flags().StringSliceVar(&names, "tiers", []string{"process", "container", "microvm"}, "`list` of tiers that have workers")
	cmd.Flags().BoolVar(&accounts, "accounts", false, "give each tier an account, with its own streams, seats and share of the store")
	cmd.Flags().Int64Var(&store.storeMB, "max-store-mb", 0, "with --accounts, each server's max_file_store, in MiB")
	cmd.Flags().Int64Var(&store.replicas, "replicas", 0, "with --accounts, the copies of each stream: 3 on a cluster, else 1")
	cmd.Flags().IntVar(&partitions, "partitions", 1, "the most partitions that a tier has, as dispatchers' --partitions says")
	return cmd
}

func checkPartitions(count int) error {
	if count < 1 || count > queue.MaxPartitions {
		return fmt.Errorf("--partitions must be from 1 to %d", queue.MaxPartitions)
	}
	return nil
}

type natsUser struct {
	queue.Grant
	// password ends the name of its password's variable.
	password string
}

func dispatcherUser(g queue.Grant) natsUser { return natsUser{g, "dispatcher"} }

func workerUser(tier schema.Tier, partitions int) natsUser {
	g := queue.WorkerGrant(tier, partitions)
	return natsUser{g, g.User}
}

func tenantUsers(tenants []string) (users []natsUser) {
	for _, tenant := range tenants {
		users = append(users, natsUser{queue.TenantGrant(tenant), "tenant-" + tenant})
	}
	return users
}

func usersBlock(users []natsUser, indent string) string {
	var text strings.Builder
	line := func(format string, args ...any) { text.WriteString(indent + fmt.Sprintf(format, args...) + "\n") }
	line("users = [")
	for _, u := range users {
		line("  {")
		line("    user: %q", u.User)
		line("    password: $SANDFLEET_NATS_PASSWORD_%s", strings.ToUpper(strings.ReplaceAll(u.password, "-", "_")))
		line("    permissions {")
		for i, subjects := range [][]string{u.Publish, u.Subscribe} {
			line("      %s {", [...]string{"publish", "subscribe"}[i])
			line("        allow: [")
			for _, subject := range subjects {
				line("          %q", subject)
			}
			line("        ]")
			line("      }")
		}
		line("    }")
		line("  }")
	}
	line("]")
	return text.String()
}
