package door

import (
	"context"
	"io"

	"github.com/sandfleet/sandfleet/schema"
)

// Images is the catalogue. What a tenant makes is its own. What an operator makes,
// or anyone in a fleet with no policy file, is the whole fleet's. Each method
// validates its arguments, and another tenant's image gets the refusal of an unknown one.
type Images interface {
	// CheckBuilds refuses a caller that may make no image.
	CheckBuilds() error
	// CreateImage returns once the name stands for the new image. Unless emit is nil,
	// it gets the log as stdout and stderr events, from one goroutine at a time; a slow
	// emit loses events. If ctx ends first, the build stops and the name is unchanged.
	CreateImage(ctx context.Context, req schema.ImageRequest, emit func(schema.Event)) (schema.Image, error)
	// ListImages returns those that the caller may run, in order of name.
	ListImages(ctx context.Context) ([]schema.Image, error)
	// GetImage takes an empty name for the image of a request that names none.
	GetImage(ctx context.Context, name string) (schema.Image, error)
	// BuildLog is that of the latest build of a name that is the caller's own, even if that failed.
	BuildLog(ctx context.Context, name string) (schema.BuildLog, error)
	// DeleteImage does no harm to accepted jobs, sessions or snapshots.
	DeleteImage(ctx context.Context, name string) error
	// ExportImage writes a tar of an OCI layout. A refusal comes before the first byte.
	ExportImage(ctx context.Context, name string, to io.Writer) error

	// PutLayer stores an uncompressed tar on a tier, for an hour unless an image comes to
	// use it. The tier may be empty, as in a request, and so may the digest.
	PutLayer(ctx context.Context, tier schema.Tier, digest string, tar io.Reader) (schema.Layer, error)
	// GetLayer tells whether a layer needs to be uploaded.
	GetLayer(ctx context.Context, tier schema.Tier, digest string) (schema.Layer, error)
}

// Notes is what a door must remember between calls, which may reach different
// dispatchers. Each tenant has its own. A note lasts a day, and holds 256 KiB at most.
type Notes interface {
	// PutNote takes any text as the key.
	PutNote(ctx context.Context, key string, value []byte) error
	// Note returns nil if there is none.
	Note(ctx context.Context, key string) ([]byte, error)
}
