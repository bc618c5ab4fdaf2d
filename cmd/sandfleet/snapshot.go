package main

import (
	"cmp"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/sandfleet/sandfleet/client"
	"github.com/sandfleet/sandfleet/internal/wire"
	"github.com/sandfleet/sandfleet/schema"
)

func snapshotCommand() *cobra.Command {
	return fleetGroup("snapshot", "List, describe and delete snapshots of sessions",
		`  snapshot=$(sandfleet session snapshot $id --name prepared)
  sandfleet snapshot get $snapshot
  sandfleet run --snapshot $snapshot --command -- ls`,
		snapshotListCommand(), snapshotGetCommand(), deleteCommand("snapshot", (*client.Client).DeleteSnapshot),
	)
}

func sessionSnapshotCommand() *cobra.Command {
	var name string
	cmd := fleetCommand("snapshot ID", "Save a session, which runs on, and print the snapshot's id", oneArg("session", "ID"),
		func(f fleetCall, args []string) error {
			taken, err := f.Session(args[0]).Snapshot(f.ctx, schema.SnapshotRequest{Name: name, Memory: memoryFlag(f.cmd)})
			if err != nil {
				return err
			}
			f.noteMemory(&taken.MemoryKept, taken.MemoryReason)
			f.noteRestored(taken.Restored)
			return f.ids(taken, taken.ID)
		})
	cmd.Flags().StringVar(&name, "name", "", "a name to know it by in lists")
	bindMemoryFlag(cmd)
	return cmd
}

func snapshotListCommand() *cobra.Command {
	cmd := fleetCommand("list", "List snapshots, oldest first", cobra.NoArgs, func(f fleetCall, _ []string) error {
		snapshots, err := f.Snapshots(f.ctx)
		if err != nil {
			return err
		}
		return f.table(wire.SnapshotList{Snapshots: snapshots}, snapshotRows(snapshots...))
	})
	bindTenantFlag(cmd)
	return cmd
}

func snapshotGetCommand() *cobra.Command {
	return fleetCommand("get ID", "Describe a snapshot", oneArg("snapshot", "ID"), func(f fleetCall, args []string) error {
		found, err := f.Snapshot(f.ctx, args[0])
		if err != nil {
			return err
		}
		f.noteMemory(&found.MemoryKept, found.MemoryReason)
		return f.table(found, snapshotRows(found))
	})
}

func snapshotRows(snapshots ...schema.Snapshot) [][]string {
	rows := [][]string{{"ID", "NAME", "TIER", "IMAGE", "KEEPS", "STORED", "CREATED", "EXPIRES", "TENANT"}}
	for _, s := range snapshots {
		keeps := "files"
		if s.MemoryKept {
			keeps = "files,memory"
		}
		rows = append(rows, []string{
			s.ID, s.Name, string(s.Tier), cmp.Or(s.Image, "host"), keeps, mebibytes(s.StoredBytes),
			localTime(s.CreatedAt), localTime(s.ExpiresAt), s.Tenant,
		})
	}
	return rows
}

func bindMemoryFlag(cmd *cobra.Command) {
	cmd.Flags().Bool("memory", false, "fail unless memory can be kept; --memory=false keeps the files only (default: keep it where it can be)")
}

// memoryFlag returns nil if the flag was left out.
func memoryFlag(cmd *cobra.Command) *bool {
	if flag := cmd.Flag("memory"); flag.Changed {
		return new(flag.Value.String() == "true")
	}
	return nil
}

// noteMemory says on stderr that memory was not kept, unless that was asked for.
func (f fleetCall) noteMemory(kept *bool, reason string) {
	if asked := f.cmd.Flag("memory"); kept != nil && !*kept && (asked == nil || !asked.Changed) {
		fmt.Fprintln(f.cmd.ErrOrStderr(), "sandfleet: the files were kept, but not the memory:", printable(reason))
	}
}

func (f fleetCall) noteRestored(r *schema.Restored) {
	if r != nil {
		fmt.Fprintln(f.cmd.ErrOrStderr(), "sandfleet:", wentBack(r))
	}
}
