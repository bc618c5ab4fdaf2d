package build

import (
	"context"
	"encoding/json"
	"slices"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/sandfleet/sandfleet/dispatcher/internal/dockerfile"
	"github.com/sandfleet/sandfleet/internal/imagestore"
	"github.com/sandfleet/sandfleet/vmimages"
)

// plan finds every image, and every file that is known before a step has run.
func (b *builder) plan(ctx context.Context) ([]*dockerfile.Stage, error) {
	options := dockerfile.Options{Args: b.Request.BuildArgs, Target: b.Request.Target, Architecture: b.Architecture}
	options.Image = func(name string) (v1.Config, error) {
		base, err := b.Fleet.Image(ctx, name)
		if err != nil {
			return v1.Config{}, outside{err}
		}
		b.made[dockerfile.Source{Image: name}] = &product{base.Config, &base}
		return base.Config.Config, nil
	}
	stages, err := dockerfile.Plan([]byte(b.Request.Dockerfile), options)
	if err != nil {
		return nil, refuse(err)
	}
	for _, s := range stages {
		b.total += len(s.Steps)
		for _, step := range s.Steps {
			if step.Copy == nil || step.Copy.From.Stage != nil {
				continue
			}
			if _, err := b.parts(ctx, step.Copy); err != nil {
				return nil, refuse(&dockerfile.Error{Line: step.Line, Err: err})
			}
		}
	}
	return stages, b.checkImage(stages[len(stages)-1])
}

// checkImage refuses a target whose settings, or whose number of layers, no image may have.
func (b *builder) checkImage(target *dockerfile.Stage) error {
	first, added := dockerfile.Source{Stage: target}, 0
	for ; first.Stage != nil; first = first.Stage.From {
		added += min(len(first.Stage.Steps), 1)
	}
	config := b.made[first].config.DeepCopy()
	standIn := v1.Hash{Algorithm: "sha256", Hex: strings.Repeat("0", 64)}
	config.Config, config.RootFS.DiffIDs = target.Config, append(config.RootFS.DiffIDs, slices.Repeat([]v1.Hash{standIn}, added)...)
	raw, err := json.Marshal(config)
	if err == nil {
		_, err = imagestore.NewImage(raw, vmimages.Manifest{})
	}
	if err != nil {
		return refuse(err)
	}
	return nil
}
