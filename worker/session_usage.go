//go:build linux

package worker

import (
	"context"
	"slices"
	"time"

	"github.com/sandfleet/sandfleet/schema"
)

const (
	// keptSamples are the latest of a stay. A session that nobody asks about costs none.
	keptSamples    = 720
	betweenSamples = time.Second
	// firstInterval is what the first sample of a sandbox averages over.
	firstInterval = 100 * time.Millisecond
)

func (h *hosted) Usage(ctx context.Context) ([]schema.Sample, error) {
	waiting, cancel := context.WithTimeout(ctx, entryWait)
	defer cancel()
	leave, err := h.gate.enter(waiting, false)
	if err != nil {
		return nil, h.absent()
	}
	defer leave()
	inside := h.box.Load()
	h.mu.Lock()
	last := inside.sampledAt
	h.mu.Unlock()
	if last.IsZero() {
		err = h.sample(ctx, inside)
		time.Sleep(firstInterval)
	}
	if err == nil && time.Since(last) >= betweenSamples {
		err = h.sample(ctx, inside)
	}
	err = h.conclude(err)
	h.mu.Lock()
	defer h.mu.Unlock()
	return slices.Clone(h.samples), err
}

func (h *hosted) sample(ctx context.Context, inside *box) error {
	sample, cpu, err := inside.Usage(ctx)
	h.mu.Lock()
	defer h.mu.Unlock()
	if err != nil || !sample.At.After(inside.sampledAt) {
		return err
	}
	if !inside.sampledAt.IsZero() {
		sample.CPUs = min(max(float64(cpu-inside.sampledCPU)/float64(sample.At.Sub(inside.sampledAt)), 0), inside.limits.CPUs)
		h.samples = append(h.samples[max(len(h.samples)+1-keptSamples, 0):], sample)
	}
	inside.sampledAt, inside.sampledCPU = sample.At, cpu
	return nil
}
