package main

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"github.com/sandfleet/sandfleet/dispatcher"
	"github.com/sandfleet/sandfleet/internal/snapshot"
	"github.com/sandfleet/sandfleet/schema"
	"github.com/sandfleet/sandfleet/worker"
)

const (
	defaultResultTTL   = 24 * time.Hour
	defaultSnapshotTTL = 30 * 24 * time.Hour
	defaultMaxQueued   = 100_000
	defaultMaxSessions = 256
)

type dispatcherFlags struct {
	dispatcher.Options
	defaultTier   string
	defaultImages []string
	maxStoreMB    int64
}

func (f *dispatcherFlags) add(flags *pflag.FlagSet) {
	flags.StringVar(&f.Listen, "listen", "127.0.0.1:8642", "`address` of the HTTP API")
	flags.StringVar(&f.TLSCert, "tls-cert", "", "PEM `file` of a certificate with which to serve HTTPS")
	flags.StringVar(&f.TLSKey, "tls-key", "", "PEM `file` of that certificate's key")
	flags.StringVar(&f.PortDomain, "port-domain", "localhost", "`domain` whose subdomains lead here and serve sessions' ports; behind a proxy, its URL")
	flags.DurationVar(&f.Storage.ResultTTL, "result-ttl", defaultResultTTL, "how long results and idempotency keys are kept")
	flags.IntVar(&f.MaxQueued, "max-queued", defaultMaxQueued, "most waiting jobs of a tenant whose policy sets no max_queued")
	flags.Int64Var(&f.maxStoreMB, "max-store-mb", 0, "what NATS may store, in MiB; new jobs are refused at three quarters of it")
	flags.DurationVar(&f.SnapshotTTL, "snapshot-ttl", defaultSnapshotTTL, "how long the snapshots that tenants take are kept; 0 for ever")
	flags.DurationVar(&f.CollectEvery, "collect-every", dispatcher.DefaultCollectEvery, "how often the space of deleted snapshots and images is freed")
	flags.StringVar(&f.defaultTier, "default-tier", "", "`tier` of a request that names none (default: the strongest served)")
	flags.StringSliceVar(&f.defaultImages, "default-image", nil, "`image` of a request that names none, or TIER=IMAGE for one tier; repeatable (default: the workers' first, or the catalogue's data or base)")
}

func (f *dispatcherFlags) options(d *daemon) (dispatcher.Options, error) {
	o := f.Options
	o.MaxStoreBytes, o.DefaultTier = f.maxStoreMB<<20, schema.Tier(f.defaultTier)
	o.Policy, o.Metrics, o.Log, o.Audit = d.policy, d.telemetry.Metrics, d.log.Named("dispatcher"), d.audit
	o.BudgetBytes, o.BlobStore, o.DefaultImages = d.budgetBytes(), d.blobStore, map[schema.Tier]string{}
	for _, setting := range f.defaultImages {
		if tier, image, forTier := strings.Cut(setting, "="); !forTier {
			o.DefaultImage = setting
		} else if _, err := parseTiers([]string{tier}); err != nil {
			return o, fmt.Errorf("--default-image: %w", err)
		} else {
			o.DefaultImages[schema.Tier(tier)] = image
		}
	}
	switch {
	case o.SnapshotTTL < 0:
		return o, errors.New("--snapshot-ttl cannot be negative")
	case o.CollectEvery < 100*time.Millisecond:
		return o, errors.New("--collect-every must be at least 100ms")
	case o.Storage.ResultTTL < time.Second:
		return o, errors.New("--result-ttl must be at least 1s")
	case o.MaxQueued < 1:
		return o, errors.New("--max-queued must be at least 1")
	case f.maxStoreMB < 0:
		return o, errors.New("--max-store-mb cannot be negative")
	case o.Storage.Replicas < 0 || o.Storage.Replicas > 5:
		return o, errors.New("--replicas must be from 1 to 5")
	case f.defaultTier != "":
		_, err := parseTiers([]string{f.defaultTier})
		return o, err
	}
	return o, nil
}

type workerFlags struct {
	worker.Options
	tiers []string
}

func (f *workerFlags) add(flags *pflag.FlagSet) {
	flags.StringVar(&f.Dir, "data-dir", "", "`folder` for this process alone (default: one under ~/.local/state/sandfleet)")
	flags.StringVar(&f.Name, "name", "", "`name` of the worker in results and status (default: the host's, and a mark of --data-dir)")
	flags.StringSliceVar(&f.tiers, "tiers", []string{string(schema.TierProcess)}, "`list` of tiers to serve: process, container, microvm")
	flags.StringSliceVar(&f.Images, "image", nil, "`names` of installed images to serve beside the catalogue's, the first as the default; \"host\" is the host's interpreters")
	flags.IntVar(&f.Slots, "slots", 0, "jobs that run at once (default: as many as keep the processors busy)")
	flags.Int64Var(&f.MemoryMB, "memory-mb", 0, "memory that jobs and sessions may reserve, in MiB (default: 7/8 of the host's)")
	flags.IntVar(&f.MaxSessions, "max-sessions", defaultMaxSessions, "most sessions on this worker")
	flags.Int64Var(&f.CacheMB, "cache-mb", snapshot.DefaultCacheBytes>>20, "what the cache of snapshots in --data-dir may take, in MiB")
	flags.Int64Var(&f.ImageCacheMB, "image-cache-mb", worker.DefaultImageCacheMB, "what the catalogue's images in --data-dir may take, in MiB, but for those in use")
	sandboxFlags(flags, &f.Sandbox)
}

// options wants Dir to have been claimed.
func (f *workerFlags) options(d *daemon) (o worker.Options, err error) {
	o = f.Options
	o.Policy, o.Log, o.Audit = d.policy, d.log.Named("worker"), d.audit
	o.Name, o.BlobStore, o.BudgetBytes = cmp.Or(o.Name, workerName(o.Dir)), d.blobStore, d.budgetBytes()
	if o.CacheMB < 1 || o.CacheMB > math.MaxInt64>>20 {
		return o, errors.New("--cache-mb must be a number of MiB, and at least 1")
	}
	if o.ImageCacheMB < 1 || o.ImageCacheMB > math.MaxInt64>>20 {
		return o, errors.New("--image-cache-mb must be a number of MiB, and at least 1")
	}
	if o.Slots < 0 || o.MemoryMB < 0 || o.MaxSessions < 0 {
		return o, errors.New("--slots, --memory-mb and --max-sessions cannot be negative")
	}
	o.Tiers, err = parseTiers(f.tiers)
	return o, err
}
