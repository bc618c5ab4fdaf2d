package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"time"

	"github.com/spf13/cobra"

	"github.com/sandfleet/sandfleet/dispatcher"
	"github.com/sandfleet/sandfleet/internal/config"
	"github.com/sandfleet/sandfleet/internal/natsd"
	"github.com/sandfleet/sandfleet/worker"
)

// devCommandGrace is short, since someone waits at a terminal, and the command is most likely a server.
const devCommandGrace = 2 * time.Second

func devCommand() *cobra.Command {
	var (
		d      daemon
		bus    natsd.Options
		dFlags dispatcherFlags
		wFlags workerFlags
	)
	cmd := &cobra.Command{Use: "dev", Short: "Run NATS, a dispatcher and a worker in one process"}
	dFlags.add(cmd.Flags())
	wFlags.add(cmd.Flags())
	cmd.Flags().StringVar(&bus.Listen, "nats-listen", "127.0.0.1:4222", "`address` of NATS; empty for none")
	return d.command(cmd, func(cmd *cobra.Command) error {
		collectLessOften()
		lock, err := claimDataDir(&wFlags.Dir, "dev")
		if err != nil {
			return err
		}
		defer lock.Close()
		dOptions, err1 := dFlags.options(&d)
		wOptions, err2 := wFlags.options(&d)
		if err := cmp.Or(err1, err2); err != nil {
			return err
		}
		wOptions.CommandGrace = devCommandGrace
		bus.Log = d.log.Named("nats")
		fleet, err := startLocal(cmd.Context(), bus, dOptions, wOptions)
		if err != nil {
			return err
		}
		fmt.Fprintln(cmd.OutOrStdout(), "HTTP API:", fleet.dispatcher.URL())
		if bus.Listen != "" {
			fmt.Fprintln(cmd.OutOrStdout(), "NATS API:", fleet.nats.URL())
		}
		fmt.Fprintln(cmd.OutOrStdout(), "Console: ", fleet.dispatcher.URL()+"/console/")
		drain, cancel := d.wait(cmd.Context(), fleet.reload)
		defer cancel()
		return fleet.stop(drain)
	})
}

// localFleet is a whole fleet in this process.
type localFleet struct {
	nats       *natsd.Server
	dispatcher *dispatcher.Dispatcher
	worker     *worker.Worker
}

func startLocal(ctx context.Context, n natsd.Options, d dispatcher.Options, w worker.Options) (f *localFleet, err error) {
	f = &localFleet{}
	n.Dir, n.Policy, n.MaxStoreBytes = filepath.Join(w.Dir, "nats"), d.Policy, d.MaxStoreBytes
	if f.nats, err = natsd.Start(n); err != nil {
		return nil, err
	}
	w.NATS, d.NATS, d.MaxStoreBytes = f.nats.Local(), f.nats.Local(), f.nats.MaxStoreBytes()
	d.Require, d.DefaultTier = w.Tiers, cmp.Or(d.DefaultTier, w.Tiers[len(w.Tiers)-1])
	if f.worker, err = worker.Start(ctx, w); err == nil {
		if f.dispatcher, err = dispatcher.Start(d); err == nil {
			return f, nil
		}
		err = errors.Join(err, f.worker.Stop(ctx))
	}
	f.nats.Close()
	return nil, err
}

func (f *localFleet) reload(file *config.File) error {
	if err := f.nats.Allows(file); err != nil {
		return err
	}
	if err := f.dispatcher.Reload(file); err != nil {
		return err
	}
	f.worker.Reload(file)
	return f.nats.Reload(file)
}

// stop answers the callers of running jobs. Queued jobs stay for the next start.
func (f *localFleet) stop(ctx context.Context) error {
	answering, stopAnswering := context.WithCancel(context.WithoutCancel(ctx))
	defer stopAnswering()
	stopped := make(chan error, 1)
	go func() {
		stopped <- f.worker.Stop(ctx)
		time.AfterFunc(time.Second, stopAnswering)
	}()
	f.dispatcher.Stop(answering)
	err := <-stopped
	f.nats.Close()
	return err
}
