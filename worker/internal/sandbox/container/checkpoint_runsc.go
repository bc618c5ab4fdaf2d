package container

import (
	"context"
	"slices"

	"github.com/sandfleet/sandfleet/worker/internal/sandbox"
)

func (b *box) checkpointWithRunsc(ctx context.Context, dir string) (copySteps, error) {
	if err := b.runscCheckpoint(dir); err != nil {
		return nil, err
	}
	line := b.Line
	return func(ctx context.Context, b *box) []sandbox.Step {
		before, _ := b.diskSteps(ctx, nil)
		return slices.Concat(before, b.restoredTaskSteps(func() error { return b.restoreTask(dir) }), []sandbox.Step{
			{Name: "reach the agent", Do: func() (err error) {
				b.Line, err = line.Again(ctx, b.stdio.Pipes)
				return err
			}, Undo: func() error { return b.Close() }},
			b.meterStep(ctx),
		})
	}, nil
}
