package main

import (
	"cmp"
	"context"
	"os"
	"path/filepath"

	"github.com/hashicorp/go-hclog"

	"github.com/sandfleet/sandfleet/dispatcher"
	"github.com/sandfleet/sandfleet/internal/config"
	"github.com/sandfleet/sandfleet/internal/natsd"
	"github.com/sandfleet/sandfleet/internal/queue"
	"github.com/sandfleet/sandfleet/internal/telemetry"
	"github.com/sandfleet/sandfleet/schema"
	"github.com/sandfleet/sandfleet/worker"
)

// startEmbedded starts a throwaway fleet on a loopback port, and returns once it
// can take a job. It logs nothing unless SANDFLEET_LOG_LEVEL is set. The fleet
// outlives ctx, until stop is called.
func startEmbedded(ctx context.Context, tier schema.Tier, image string) (url string, stop func(), err error) {
	log := hclog.New(&hclog.LoggerOptions{Level: cmp.Or(hclog.LevelFromString(os.Getenv("SANDFLEET_LOG_LEVEL")), hclog.Off)})
	w := worker.Options{Policy: &config.File{Absent: true}, Name: "embedded", MaxSessions: defaultMaxSessions, Throwaway: true, Log: log, Audit: log}
	if w.Tiers, err = parseTiers([]string{string(cmp.Or(tier, schema.TierProcess))}); err != nil {
		return "", nil, err
	}
	if w.Sandbox.VMM = os.Getenv("SANDFLEET_VMM"); image != "" {
		w.Images = []string{image}
	}
	exporters, err := telemetry.Start(ctx, "sandfleet", log)
	if err != nil {
		return "", nil, err
	}
	release, err := claimThrowawayDir(&w.Dir)
	if err != nil {
		return "", nil, err
	}
	fleet, err := startLocal(ctx, natsd.Options{Throwaway: true, Log: log}, dispatcher.Options{
		Listen: "127.0.0.1:0", Policy: w.Policy, Storage: queue.Storage{ResultTTL: defaultResultTTL},
		MaxQueued: defaultMaxQueued, Log: log, Audit: log,
	}, w)
	if err != nil {
		release()
		return "", nil, err
	}
	stop = func() {
		now, cancel := context.WithCancel(context.Background())
		cancel()
		if err := fleet.stop(now); err != nil {
			log.Warn("could not remove all of the fleet", "error", err)
		}
		closeTelemetry(exporters, log)
		release()
	}
	if err = fleet.worker.AwaitReady(ctx); err != nil {
		stop()
		return "", nil, err
	}
	return fleet.dispatcher.URL(), stop, nil
}

// claimThrowawayDir prefers a folder that the next run will claim too, and so
// sweep if this one is killed.
func claimThrowawayDir(dir *string) (release func(), err error) {
	lock, err := claimDataDir(dir, "run")
	if err != nil {
		*dir, err = os.MkdirTemp("", "sandfleet-")
		return func() { _ = os.RemoveAll(*dir) }, err
	}
	store := filepath.Join(*dir, "nats")
	return func() {
		_ = os.RemoveAll(store)
		lock.Close()
	}, os.RemoveAll(store)
}
