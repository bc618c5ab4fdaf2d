package main

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"strconv"
	"strings"

	"github.com/nats-io/nats-server/v2/server"
	"golang.org/x/sync/errgroup"

	"github.com/sandfleet/sandfleet/client"
	"github.com/sandfleet/sandfleet/schema"
)

const (
	// The bytes of the layer that each of many images adds to the base, and of the one that is timed.
	smallLayer, newLayer = 256 << 10, 10 << 20
	operatorKey          = "bench-operator"
)

// images runs thousands of images that share a base on two workers with nothing installed.
func (b *bench) images(ctx context.Context) error {
	base, err := readBase("base")
	if err != nil {
		return err
	}
	for _, tier := range b.tiersOf("images", schema.TierProcess, schema.TierContainer) {
		if err := b.imagesOn(ctx, tier, base); err != nil {
			return fmt.Errorf("%s: %w", tier, err)
		}
	}
	return nil
}

// catalogue is a fleet with a base image. Its own client is a tenant's.
type catalogue struct {
	*fleet
	operator *client.Client
	base     *baseImage
}

func (b *bench) imagesOn(ctx context.Context, tier schema.Tier, base *baseImage) error {
	f, err := b.newFleet(tier)
	if err != nil {
		return err
	}
	defer f.release()
	policy := b.launcher.Path(f.name + ".hcl")
	text := fmt.Sprintf("operator \"bench\" { api_key_sha256 = [\"%x\"] }\ntenant \"default\" { allow_builds = true }\n", sha256.Sum256([]byte(operatorKey)))
	if err := os.WriteFile(policy, []byte(text), 0o600); err != nil {
		return err
	}
	f.env = append(os.Environ(), "SANDFLEET_IMAGE_STORE="+b.launcher.Path(f.name, "empty"))
	f.workerArgs = []string{"--tiers", string(tier), "--image-cache-mb", strconv.FormatInt(base.cacheMB(), 10)}
	c := catalogue{fleet: f, base: base}
	if c.operator, err = client.New("http://"+f.httpAddr, client.WithRetries(0), client.WithAPIKey(operatorKey)); err != nil {
		return err
	}
	defer c.operator.Close()
	if err := f.startServers("--config", policy); err != nil {
		return err
	}
	if err := f.startWorkers(ctx, 2, b.concurrency); err != nil {
		return err
	}
	if err := base.push(ctx, c.operator); err != nil {
		return err
	}
	if err := b.manyImages(ctx, c); err != nil {
		return err
	}
	return b.firstJob(ctx, c)
}

// manyImages runs one job on each image, and compares the fleet at a tenth of them with the fleet at all.
func (b *bench) manyImages(ctx context.Context, c catalogue) error {
	few, many := b.count(200), b.count(2000)
	baseMiB, _, err := c.weighStore(ctx)
	if err != nil {
		return err
	}
	fewMiB, err := b.runImages(ctx, c, 0, few)
	if err != nil {
		return err
	}
	_, fewConsumers, err := c.weighStore(ctx)
	if err != nil {
		return err
	}
	manyMiB, err := b.runImages(ctx, c, few, many)
	if err != nil {
		return err
	}
	storeMiB, manyConsumers, err := c.weighStore(ctx)
	if err != nil {
		return err
	}
	status, err := c.Fleet(ctx)
	if err != nil {
		return err
	}
	at, atFew := fmt.Sprintf("%s, %d images:", c.tier, many), fmt.Sprint("at ", few)
	b.table.compare(at+" the store, less their own files", "MiB", storeMiB-float64(many*smallLayer)/(1<<20), "base alone", baseMiB, atMost(1.5))
	b.table.compare(at+" consumers", "", manyConsumers, atFew, fewConsumers, atMost(1))
	b.table.compare(at+" PSS of both workers", "MiB", manyMiB, atFew, fewMiB, atMost(1.1))
	fullest := max(status.Workers[0].Catalogue[0].CacheBytes, status.Workers[1].Catalogue[0].CacheBytes)
	b.table.compare(at+" the fuller cache", "MiB", float64(fullest>>20), "limit", float64(c.base.cacheMB()), atMost(1))
	return nil
}

// runImages returns the workers' memory: the median of a look after each of the last five batches.
func (b *bench) runImages(ctx context.Context, c catalogue, first, end int) (float64, error) {
	const batch, looks = 10, 5
	var mib []float64
	for from := first; from < end; from += batch {
		running, ctx := errgroup.WithContext(ctx)
		running.SetLimit(2 * b.concurrency)
		for n := from; n < min(from+batch, end); n++ {
			running.Go(func() error {
				task, err := c.base.newTask(ctx, c.Client, fmt.Sprint("task", n), smallLayer)
				if err != nil {
					return err
				}
				return task.run(ctx, c.Client)
			})
		}
		if err := running.Wait(); err != nil {
			return 0, err
		}
		if from+looks*batch >= end {
			b.rest()
			one, err1 := c.workers[0].MemoryMiB()
			other, err2 := c.workers[1].MemoryMiB()
			if err := errors.Join(err1, err2); err != nil {
				return 0, err
			}
			mib = append(mib, one+other)
		}
	}
	return median(mib), nil
}

// weighStore returns the MiB in NATS of all tiers' snapshots, and the consumers of the whole fleet.
func (c catalogue) weighStore(ctx context.Context) (mib, consumers float64, err error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+c.monitorAddr+"/jsz?streams=true", nil)
	if err != nil {
		return 0, 0, err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return 0, 0, err
	}
	defer response.Body.Close()
	var page server.JSInfo
	err = json.NewDecoder(response.Body).Decode(&page)
	for _, account := range page.AccountDetails {
		for _, stream := range account.Streams {
			if strings.HasPrefix(stream.Name, "SANDFLEET_SNAPSHOTS_") {
				mib += float64(stream.State.Bytes) / (1 << 20)
			}
		}
	}
	return mib, float64(page.Consumers), err
}
