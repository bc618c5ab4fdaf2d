package main

import (
	"cmp"
	"fmt"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"github.com/sandfleet/sandfleet/internal/wire"
	"github.com/sandfleet/sandfleet/schema"
)

func usageCommand() *cobra.Command {
	var query wire.Query
	cmd := fleetCommand("usage", "Show what tenants have used over the last 30 days, and hold now against their quotas", cobra.NoArgs, func(f fleetCall, _ []string) error {
		filter, err := query.Usage()
		if err != nil {
			return err
		}
		report, err := f.Usage(f.ctx, filter)
		if err != nil {
			return err
		}
		if !f.json {
			fmt.Fprintf(f.cmd.ErrOrStderr(), "From %s to %s, in UTC:\n", report.Since.Format(time.DateOnly), report.Until.Add(-1).Format(time.DateOnly))
		}
		return f.table(report, usageRows(report.Tenants))
	})
	bindTenantFlag(cmd)
	bindPeriodFlags(cmd, &query)
	return cmd
}

func usageRows(tenants []schema.TenantUsage) [][]string {
	rows := [][]string{{"TENANT", "EXECUTIONS", "CPU", "MEMORY", "SESSION TIME", "RUNNING", "QUEUED", "SESSIONS", "IMAGES", "RESULTS", "SNAPSHOTS"}}
	count := func(n int64, most int) string {
		if most == 0 {
			return strconv.FormatInt(n, 10)
		}
		return fmt.Sprintf("%d/%d", n, most)
	}
	for _, t := range tenants {
		rules := cmp.Or(t.Rules, &schema.Rules{})
		size := func(bytes int64) string {
			if rules.MaxStoreMB == 0 {
				return mebibytes(bytes)
			}
			return fmt.Sprintf("%.1f/%d MiB", float64(bytes)/(1<<20), rules.MaxStoreMB)
		}
		rows = append(rows, []string{
			t.Tenant, count(t.Executions, 0), roundDuration(t.CPUMS), fmt.Sprintf("%.1f GiB·s", t.MemoryMBMS/1024/1000), roundDuration(t.SessionMS),
			count(t.Running+int64(t.Sessions-t.PausedSessions), rules.MaxRunning), count(t.Queued, rules.MaxQueued),
			count(int64(t.Sessions), rules.MaxSessions), count(int64(t.Images), rules.MaxImages), size(t.ResultBytes), size(t.SnapshotBytes),
		})
	}
	return rows
}
