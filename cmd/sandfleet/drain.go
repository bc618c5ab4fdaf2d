package main

import (
	"slices"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"github.com/sandfleet/sandfleet/schema"
)

func drainCommand() *cobra.Command {
	var cordon, undo, wait bool
	cmd := fleetCommand("drain WORKER", "Have a worker take no new work, and move its sessions to others", oneArg("worker", "NAME"), func(f fleetCall, args []string) error {
		order := f.Drain
		if cordon {
			order = f.Cordon
		} else if undo {
			order = f.Uncordon
		}
		worker, err := order(f.ctx, args[0])
		if err == nil && wait {
			worker, err = f.awaitDrained(worker)
		}
		if err != nil {
			return err
		}
		return f.table(worker, [][]string{
			{"WORKER", "STATE", "RUNNING", "SESSIONS"},
			{worker.Name, workerState(worker), strconv.Itoa(worker.Running), strconv.Itoa(worker.Sessions)},
		})
	})
	cmd.Long = cmd.Short + ".\n\nIt takes an operator's key. The worker stays up, and obeys until --undo or its next start."
	cmd.Example = "  sandfleet drain --wait worker-3\n  sandfleet drain --undo worker-3"
	cmd.Flags().BoolVar(&cordon, "cordon", false, "only keep new work away, and leave its sessions where they are")
	cmd.Flags().BoolVar(&undo, "undo", false, "have it take work again")
	cmd.Flags().BoolVarP(&wait, "wait", "w", false, "return once nothing is left on it")
	cmd.MarkFlagsMutuallyExclusive("cordon", "undo", "wait")
	return cmd
}

func (f fleetCall) awaitDrained(worker schema.WorkerStatus) (schema.WorkerStatus, error) {
	for {
		fleet, err := f.Fleet(f.ctx)
		if err != nil {
			return worker, err
		}
		// Several may have the name, and one that has stopped has nothing left.
		named := slices.DeleteFunc(fleet.Workers, func(w schema.WorkerStatus) bool { return w.Name != worker.Name })
		if !slices.ContainsFunc(named, func(w schema.WorkerStatus) bool { return w.Draining }) {
			return append(named, schema.WorkerStatus{Name: worker.Name, Cordoned: true})[0], nil
		}
		select {
		case <-time.After(time.Second / 2):
		case <-f.ctx.Done():
			return worker, f.ctx.Err()
		}
	}
}

func workerState(worker schema.WorkerStatus) string {
	switch {
	case worker.Draining:
		return "draining"
	case worker.Cordoned:
		return "cordoned"
	}
	return "ready"
}
