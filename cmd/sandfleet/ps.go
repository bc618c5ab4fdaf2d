package main

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/sandfleet/sandfleet/internal/wire"
	"github.com/sandfleet/sandfleet/schema"
)

func psCommand() *cobra.Command {
	var (
		query  wire.Query
		labels []string
		active bool
	)
	cmd := fleetCommand("ps", "List jobs and cells, newest first: a tenant's own, or for an operator everyone's", cobra.NoArgs, func(f fleetCall, _ []string) (err error) {
		if query.Labels, err = wire.ParseLabels(labels); err != nil {
			return err
		}
		if active {
			query.Status = append(query.Status, string(schema.StatusQueued), string(schema.StatusRunning))
		}
		filter, err := query.Executions()
		if err != nil {
			return err
		}
		page, err := f.Executions(f.ctx, filter)
		if err == nil {
			err = f.table(page, executionRows(page.Executions))
		}
		if page.Next != "" && !f.json {
			fmt.Fprintln(f.cmd.ErrOrStderr(), "sandfleet: there are more; add --cursor", printable(page.Next))
		}
		return err
	})
	cmd.Example = "  sandfleet ps --active\n  sandfleet ps --tenant acme --status error,timeout --since 1h"
	flags := cmd.Flags()
	bindTenantFlag(cmd)
	bindPeriodFlags(cmd, &query)
	flags.BoolVar(&active, "active", false, "only those that are queued or running")
	flags.StringSliceVar(&query.Status, "status", nil, "only those with one of these statuses")
	flags.StringArrayVar(&labels, "label", nil, "only those with the label `KEY=VALUE`; repeatable")
	flags.StringVar(&query.Session, "session", "", "only the cells of the session with this `ID`")
	flags.Int64VarP(&query.Limit, "limit", "n", 50, "how many to show, up to 1000")
	flags.StringVar(&query.Cursor, "cursor", "", "go on where an earlier page ended")
	return cmd
}

func bindPeriodFlags(cmd *cobra.Command, query *wire.Query) {
	cmd.Flags().StringVar(&query.Since, "since", "", "from this `TIME` on: 15m or 7d ago, 2030-01-31, or 2030-01-31T12:00:00Z")
	cmd.Flags().StringVar(&query.Until, "until", "", "before this `TIME`")
}

func executionRows(executions []schema.Execution) [][]string {
	rows := [][]string{{"ID", "TENANT", "STATUS", "CREATED", "DURATION", "TIER", "LANGUAGE", "EXIT", "LABELS", "WHY"}}
	for _, e := range executions {
		var duration string
		if e.DurationMS > 0 {
			duration = roundDuration(e.DurationMS)
		}
		exit, labels := e.Signal, []string{}
		if e.ExitCode != nil {
			exit = strconv.Itoa(*e.ExitCode)
		}
		for _, key := range slices.Sorted(maps.Keys(e.Labels)) {
			labels = append(labels, key+"="+e.Labels[key])
		}
		rows = append(rows, []string{
			e.ID, e.Tenant, string(e.Status), localTime(e.CreatedAt), duration, string(e.Tier), string(e.Language), exit,
			clip(strings.Join(labels, ","), 40), clip(cmp.Or(e.Exception, e.Reason), 80),
		})
	}
	return rows
}

func roundDuration(ms float64) string {
	d := time.Duration(min(ms, 9e12) * float64(time.Millisecond))
	if d >= time.Minute {
		return d.Round(time.Second).String()
	}
	return d.Round(time.Millisecond).String()
}

func clip(text string, most int) string {
	if runes := []rune(text); len(runes) > most {
		return string(runes[:most-1]) + "…"
	}
	return text
}

// killed is what became of one id.
type killed struct {
	ID string `json:"id"`
	// Status is "deleted" for a session.
	Status string        `json:"status,omitempty"`
	Error  *schema.Error `json:"error,omitempty"`
}

func killCommand() *cobra.Command {
	return fleetCommand("kill ID...", "Cancel jobs and cells, and delete sessions", someIDs("job, cell or session"), func(f fleetCall, ids []string) error {
		var all []killed
		rows, failed := [][]string{{"ID", "STATUS"}}, false
		for _, id := range ids {
			status, err := f.kill(id)
			refusal, refused := errors.AsType[*schema.Error](err)
			if err != nil && !refused {
				return err
			}
			if all = append(all, killed{id, status, refusal}); refused {
				failed, status = true, string(refusal.Code)
				fmt.Fprintln(f.cmd.ErrOrStderr(), "sandfleet:", printable(err.Error()))
			}
			rows = append(rows, []string{id, status})
		}
		if err := f.table(map[string][]killed{"killed": all}, rows); err != nil || !failed {
			return err
		}
		return exitCode(1)
	})
}

func (f fleetCall) kill(id string) (status string, err error) {
	if !strings.HasPrefix(id, "s") {
		result, err := f.Cancel(f.ctx, id)
		return string(result.Status), err
	}
	if err := f.Session(id).Delete(f.ctx); err != nil {
		return "", err
	}
	return "deleted", nil
}
