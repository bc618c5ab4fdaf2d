package main

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sandfleet/sandfleet/client"
	"github.com/sandfleet/sandfleet/internal/wire"
	"github.com/sandfleet/sandfleet/schema"
)

func sessionCommand() *cobra.Command {
	return fleetGroup("session", "Keep a sandbox between cells; pause, snapshot, fork and roll it back",
		`  id=$(sandfleet session create --on-idle pause)
  sandfleet session run $id -c 'x = 6 * 7'
  sandfleet session cp src $id:
  sandfleet session shell $id
  snapshot=$(sandfleet session snapshot $id)
  sandfleet session fork $id --count 4
  sandfleet session rollback $id $snapshot`,
		sessionCreateCommand(), sessionListCommand(), sessionGetCommand(), sessionRunCommand(),
		sessionShellCommand(), sessionCopyCommand(), sessionPortCommand(), sessionForwardCommand(),
		sessionPauseCommand(), sessionResumeCommand(), sessionSnapshotCommand(), sessionForkCommand(), sessionRollbackCommand(),
		deleteCommand("session", func(c *client.Client, ctx context.Context, id string) error { return c.Session(id).Delete(ctx) }),
	)
}

func sessionCreateCommand() *cobra.Command {
	var req schema.SessionRequest
	var env, labels []string
	cmd := fleetCommand("create", "Start a session and print its id", cobra.NoArgs, func(f fleetCall, _ []string) (err error) {
		if err := checkLimitFlags(f.cmd); err != nil {
			return err
		}
		if req.Env, err = parseEnv(env); err != nil {
			return err
		}
		if req.Labels, err = wire.ParseLabels(labels); err != nil {
			return err
		}
		if err := req.Validate(); err != nil {
			return err
		}
		s, err := f.CreateSession(f.ctx, req)
		if err != nil {
			return err
		}
		f.noteMemory(s.Created().MemoryKept, s.Created().MemoryReason)
		return f.ids(s.Created(), s.ID())
	})
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.StringVar((*string)(&req.Tier), "tier", "", "isolation: process, container or microvm (default: the snapshot's, else the fleet's)")
	flags.StringVar(&req.Image, "image", "", "image to run in (default: the fleet's)")
	flags.StringVar(&req.Snapshot, "snapshot", "", "start from the snapshot `ID`, in place of an image")
	flags.StringVar(&req.Network, "network", "", "network profile that the operator granted (default: no network)")
	flags.StringArrayVarP(&env, "env", "e", nil, "set `NAME=VALUE`, or pass NAME on from here; repeatable")
	flags.StringArrayVar(&labels, "label", nil, "add the label `KEY=VALUE`; repeatable")
	flags.Var((*milliseconds)(&req.IdleTimeoutMS), "idle-timeout", "time without use before --on-idle acts (default 15m)")
	flags.StringVar((*string)(&req.OnIdle), "on-idle", "", "delete or pause (default delete)")
	flags.Var((*milliseconds)(&req.LifetimeMS), "lifetime", "time before it ends, running or paused (default 24h)")
	flags.Var((*milliseconds)(&req.SnapshotEveryMS), "snapshot-every", "save it this often, so that it outlives its worker (default: never)")
	bindProgramLimits(flags, &req.Limits)
	bindSandboxLimits(flags, &req.Limits, "4096")
	return cmd
}

func sessionListCommand() *cobra.Command {
	var pairs []string
	cmd := fleetCommand("list", "List sessions, running and paused", cobra.NoArgs, func(f fleetCall, _ []string) error {
		labels, err := wire.ParseLabels(pairs)
		if err != nil {
			return err
		}
		sessions, err := f.FindSessions(f.ctx, labels)
		if err != nil {
			return err
		}
		return f.table(wire.SessionList{Sessions: sessions}, sessionRows(sessions...))
	})
	cmd.Flags().StringArrayVar(&pairs, "label", nil, "only those with the label `KEY=VALUE`; repeatable")
	bindTenantFlag(cmd)
	return cmd
}

func sessionGetCommand() *cobra.Command {
	return fleetCommand("get ID", "Describe a session", oneArg("session", "ID"), func(f fleetCall, args []string) error {
		return f.session(f.Session(args[0]).Info(f.ctx))
	})
}

func sessionPauseCommand() *cobra.Command {
	cmd := fleetCommand("pause ID", "Store a session and free its sandbox, until it is next used", oneArg("session", "ID"),
		func(f fleetCall, args []string) error {
			return f.session(f.Session(args[0]).Pause(f.ctx, schema.PauseRequest{Memory: memoryFlag(f.cmd)}))
		})
	bindMemoryFlag(cmd)
	return cmd
}

func sessionResumeCommand() *cobra.Command {
	return fleetCommand("resume ID", "Give a paused session a sandbox again", oneArg("session", "ID"), func(f fleetCall, args []string) error {
		return f.session(f.Session(args[0]).Resume(f.ctx))
	})
}

func sessionForkCommand() *cobra.Command {
	var req schema.ForkRequest
	cmd := fleetCommand("fork ID", "Copy a session and print the ids of the copies", oneArg("session", "ID"), func(f fleetCall, args []string) error {
		if req.Count == 0 {
			return fmt.Errorf("--count is 0; use a value from 1 to %d", schema.MaxForks)
		}
		forks, err := f.Session(args[0]).Fork(f.ctx, req)
		if err != nil {
			return err
		}
		var list wire.SessionList
		var ids []string
		for _, fork := range forks {
			list.Sessions, ids = append(list.Sessions, fork.Created()), append(ids, fork.ID())
		}
		if i := slices.IndexFunc(list.Sessions, func(s schema.Session) bool { return s.MemoryReason != "" }); i >= 0 {
			f.noteMemory(list.Sessions[i].MemoryKept, list.Sessions[i].MemoryReason)
		}
		return f.ids(list, ids...)
	})
	cmd.Flags().IntVarP(&req.Count, "count", "n", 1, "how many copies to make")
	return cmd
}

func sessionRollbackCommand() *cobra.Command {
	twoIDs := func(cmd *cobra.Command, args []string) error {
		if len(args) != 2 || args[0] == "" {
			return fmt.Errorf("name a session and a snapshot, as in `%s ID SNAPSHOT`", cmd.CommandPath())
		}
		return nil
	}
	return fleetCommand("rollback ID SNAPSHOT", "Take a session back to a snapshot", twoIDs, func(f fleetCall, args []string) error {
		return f.session(f.Session(args[0]).Rollback(f.ctx, args[1]))
	})
}

// session prints the answer of a call that returns a session.
func (f fleetCall) session(s schema.Session, err error) error {
	if err != nil {
		return err
	}
	f.noteMemory(s.MemoryKept, s.MemoryReason)
	f.noteRestored(s.Restored)
	return f.table(s, sessionRows(s))
}

func sessionRows(sessions ...schema.Session) [][]string {
	rows := [][]string{{"ID", "STATE", "TIER", "IMAGE", "WORKER", "CREATED", "EXPIRES", "LABELS", "TENANT"}}
	for _, s := range sessions {
		var labels []string
		for _, key := range slices.Sorted(maps.Keys(s.Labels)) {
			labels = append(labels, key+"="+s.Labels[key])
		}
		rows = append(rows, []string{
			s.ID, string(cmp.Or(s.State, schema.SessionRunning)), string(s.Tier), cmp.Or(s.Image, "host"), s.Worker,
			localTime(s.CreatedAt), localTime(s.ExpiresAt), strings.Join(labels, ","), s.Tenant,
		})
	}
	return rows
}
