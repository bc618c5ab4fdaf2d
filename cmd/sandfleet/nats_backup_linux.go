package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/spf13/cobra"

	"github.com/sandfleet/sandfleet/internal/queue"
)

// backupIndex is written last, so a folder that has it is whole.
const backupIndex = "streams.json"

func natsBackupCommand() *cobra.Command {
	return storeCommand("nats-backup", "Save all that a stopped fleet keeps in NATS to a new folder", backUp)
}

func natsRestoreCommand() *cobra.Command {
	return storeCommand("nats-restore", "Put a backup into a NATS that no dispatcher has used yet", restore)
}

func storeCommand(name, short string, act func(context.Context, queue.Streams, string, io.Writer) error) *cobra.Command {
	var bus natsFlags
	cmd := &cobra.Command{
		Use: name + " --nats URL FOLDER", Short: short, Args: cobra.ExactArgs(1),
		Long: short + ".\nIt connects as a dispatcher does, whose permissions must have been printed by this release.",
		RunE: func(cmd *cobra.Command, args []string) error {
			server, err := bus.server()
			if err != nil {
				return err
			}
			q, err := queue.ForDispatcher(server, hclog.New(&hclog.LoggerOptions{Level: hclog.Warn, Output: cmd.ErrOrStderr()}))
			if err != nil {
				return err
			}
			defer q.Close()
			for began := time.Now(); !q.Connected(); {
				if time.Since(began) > queue.Lease || !queue.Sleep(cmd.Context(), 50*time.Millisecond) {
					return errors.New("cannot reach NATS, or it refuses the user")
				}
			}
			return act(cmd.Context(), q.Streams, args[0], cmd.OutOrStdout())
		},
	}
	bus.add(cmd.Flags())
	return cmd
}

func backUp(ctx context.Context, streams queue.Streams, dir string, out io.Writer) error {
	if err := os.Mkdir(dir, 0o700); err != nil {
		return fmt.Errorf("a backup needs a new folder: %w", err)
	}
	partitions, err := streams.MostPartitions(ctx)
	if err != nil {
		return fmt.Errorf("count the tiers' partitions: %w", err)
	}
	heads := map[string]queue.StreamHead{}
	for _, name := range queue.DurableStreams(partitions) {
		if exists, err := streams.Exists(ctx, name); err != nil {
			return fmt.Errorf("look for %s: %w", name, err)
		} else if !exists {
			continue
		}
		archive, err := os.OpenFile(filepath.Join(dir, name), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
		if err != nil {
			return err
		}
		heads[name], err = streams.Backup(ctx, name, archive)
		if errors.Is(err, context.DeadlineExceeded) {
			err = fmt.Errorf("%w; if NATS has users, print them again with `sandfleet nats-permissions`, and reload it", err)
		}
		if err := errors.Join(err, archive.Sync(), archive.Close()); err != nil {
			return fmt.Errorf("save %s: %w", name, err)
		}
		fmt.Fprintln(out, "saved", name)
	}
	if len(heads) == 0 {
		return errors.New("this NATS user sees none of a fleet's streams")
	}
	for name, head := range heads {
		if grown, err := streams.GrownSince(ctx, name, head); err != nil {
			return fmt.Errorf("look at %s again: %w", name, err)
		} else if grown {
			return fmt.Errorf("%s was written to meanwhile, so the backup is not whole; stop all workers and dispatchers, and back up to a new folder", name)
		}
	}
	index, err := json.Marshal(heads)
	if err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(dir, backupIndex), index, 0o600)
}

func restore(ctx context.Context, streams queue.Streams, dir string, out io.Writer) error {
	var heads map[string]queue.StreamHead
	index, err := os.ReadFile(filepath.Join(dir, backupIndex))
	if err == nil {
		err = json.Unmarshal(index, &heads)
	}
	if err != nil {
		return fmt.Errorf("%s holds no whole backup: %w", dir, err)
	}
	// Users that were printed for fewer partitions may not even ask about the others.
	unpartitioned := queue.DurableStreams(1)
	for _, name := range queue.DurableStreams(queue.MaxPartitions) {
		if _, saved := heads[name]; !saved && !slices.Contains(unpartitioned, name) {
			continue
		}
		if exists, err := streams.Exists(ctx, name); err != nil {
			return fmt.Errorf("look for %s: %w; if NATS has users, print them with the --partitions that the fleet had", name, err)
		} else if exists {
			return fmt.Errorf("NATS already has %s; stop all dispatchers, and restore into servers with an empty store_dir", name)
		}
	}
	for _, name := range queue.DurableStreams(queue.MaxPartitions) {
		head, saved := heads[name]
		if !saved {
			continue
		}
		archive, err := os.Open(filepath.Join(dir, name))
		if err != nil {
			return err
		}
		if err := errors.Join(streams.Restore(ctx, name, head, archive), archive.Close()); err != nil {
			return fmt.Errorf("restore %s: %w", name, err)
		}
		fmt.Fprintln(out, "restored", name)
	}
	return nil
}
