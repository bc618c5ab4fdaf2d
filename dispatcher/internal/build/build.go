// Package build carries out a Dockerfile. Each stage that has work to do gets a session,
// whose files are kept after every step as the cache, and at the end as the stage's one layer.
package build

import (
	"context"
	"encoding/json"
	"fmt"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/sandfleet/sandfleet/dispatcher/internal/dockerfile"
	"github.com/sandfleet/sandfleet/internal/filetree"
	"github.com/sandfleet/sandfleet/internal/imagestore"
	"github.com/sandfleet/sandfleet/internal/session"
	"github.com/sandfleet/sandfleet/internal/snapshot"
	"github.com/sandfleet/sandfleet/schema"
)

// Fleet is what a build needs of one tenant's fleet, on one tier.
type Fleet interface {
	// Image finds what FROM names, and has it in the tier's store.
	Image(ctx context.Context, name string) (Base, error)
	// Open starts a session with root, and with the files of a cached step unless that is zero.
	Open(ctx context.Context, base Base, from snapshot.Manifest) (Sandbox, error)
}

// Base is a stored image that a stage can start from.
type Base struct {
	imagestore.Image
	Owner string
}

// Sandbox is the session of one stage.
type Sandbox interface {
	session.Builder
	// Save stores its files in the cache's scope, and returns the id of that snapshot, which is the caller's to delete.
	Save(ctx context.Context) (id string, err error)
	Close()
}

// Job is one build.
type Job struct {
	// Request is valid, and its limits are those that the sessions get.
	Request schema.ImageRequest
	Fleet   Fleet
	// Store has the request's context, and takes the image. Steps are cached in Cache, under the same quota.
	Store        imagestore.Store
	Cache        snapshot.Scope
	Architecture string
	// Emit gets the log, and does not block.
	Emit func(schema.Event)
}

// Result is what a build made.
type Result struct {
	Image imagestore.Image
	Steps []schema.BuildStep
	// Holds has the ids of the cache's snapshots that the same build would use again.
	Holds []string
}

type builder struct {
	Job
	Result
	total int
	// made holds each image that has been named, and each stage that is done.
	made map[dockerfile.Source]*product
	// context is nil until a COPY needs it. Of other trees, which may be large, only the last is kept.
	context *filetree.Tree
	last    struct {
		of    *product
		files *filetree.Tree
	}
}

// product is an image whose layers are stored. Its description is, once base is set.
type product struct {
	config *v1.ConfigFile
	base   *Base
}

func newBuilder(job Job) *builder {
	scratch := &product{config: &v1.ConfigFile{OS: "linux", Architecture: job.Architecture, RootFS: v1.RootFS{Type: "layers", DiffIDs: []v1.Hash{}}}}
	return &builder{Job: job, Result: Result{Steps: []schema.BuildStep{}}, made: map[dockerfile.Source]*product{{}: scratch}}
}

// Run builds the image. It refuses all that it can before any step runs.
func Run(ctx context.Context, job Job) (Result, error) {
	b := newBuilder(job)
	stages, err := b.plan(ctx)
	if err != nil {
		return Result{}, err
	}
	var last *product
	for _, s := range stages {
		if last, err = b.stage(ctx, s); err != nil {
			return Result{}, err
		}
		b.made[dockerfile.Source{Stage: s}] = last
	}
	b.Image, err = b.store(ctx, last.config, job.Request.Preload)
	return b.Result, err
}

func (b *builder) store(ctx context.Context, config *v1.ConfigFile, preload []string) (imagestore.Image, error) {
	raw, err := json.Marshal(config)
	if err != nil {
		return imagestore.Image{}, err
	}
	return b.Store.PutImage(ctx, raw, preload)
}

// asBase makes a product an image on which a session can start.
func (b *builder) asBase(ctx context.Context, p *product) (Base, error) {
	if p.base == nil {
		image, err := b.store(ctx, p.config, nil)
		if err != nil {
			return Base{}, err
		}
		p.base = &Base{image, b.Store.Scope.Tenant}
	}
	return *p.base, nil
}

func (b *builder) files(ctx context.Context, of *product) (*filetree.Tree, error) {
	if b.last.of != of {
		files, err := b.Store.Files(ctx, of.config.RootFS.DiffIDs...)
		if err != nil {
			return nil, err
		}
		b.last.of, b.last.files = of, files
	}
	return b.last.files, nil
}

func (b *builder) say(format string, args ...any) {
	b.Emit(schema.Event{Type: schema.EventStdout, Text: fmt.Sprintf(format+"\n", args...)})
}
