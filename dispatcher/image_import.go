package dispatcher

import (
	"context"
	"runtime"

	"github.com/sandfleet/sandfleet/dispatcher/internal/build"
	"github.com/sandfleet/sandfleet/dispatcher/internal/registry"
	"github.com/sandfleet/sandfleet/internal/imagestore"
	"github.com/sandfleet/sandfleet/schema"
)

// importImage is for whoever makes the fleet's images, and reaches any registry.
func (t tenant) importImage(ctx context.Context, req schema.ImageRequest, emit func(schema.Event)) (made, error) {
	if !t.rules.FleetWide {
		return made{}, &schema.Error{Code: schema.CodeForbidden, Field: "registry", Message: "only an operator's key can import from a registry; build a Dockerfile FROM one that the policy lists"}
	}
	ref, err := registry.Parse(req.Registry)
	if err != nil {
		return made{}, &schema.Error{Code: schema.CodeInvalidRequest, Field: "registry", Message: err.Error()}
	}
	tier, err := t.imageTier(ctx, req.Tier)
	if err != nil {
		return made{}, err
	}
	ctx, end, err := t.d.builds.begin(ctx, t.Name())
	if err != nil {
		return made{}, err
	}
	defer end()
	store, err := t.imageStore(ctx, tier)
	if err != nil {
		return made{}, err
	}
	image, err := t.puller(store, emit).Pull(ctx, ref, req.Preload)
	return made{image: image, tier: tier, source: "registry " + ref.Name()}, err
}

func (t tenant) puller(store imagestore.Store, emit func(schema.Event)) registry.Puller {
	return registry.Puller{Store: store, Architecture: runtime.GOARCH, Credentials: t.rules.Operator, Log: func(line string) {
		emit(schema.Event{Type: schema.EventStdout, Text: line + "\n"})
	}}
}

// pull finds, for FROM, an image that the fleet does not have for the tenant.
func (s buildSite) pull(ctx context.Context, name string) (build.Base, error) {
	ref, err := registry.Parse(name)
	if err == nil && ref.In(s.t.rules.Registries) {
		image, err := s.t.puller(s.store, s.emit).Pull(ctx, ref, nil)
		return build.Base{Image: image, Owner: s.t.owner()}, err
	}
	if unlisted := s.t.rules.CheckImage(name); unlisted != nil {
		return build.Base{}, unlisted
	}
	if err != nil {
		return build.Base{}, schema.Errorf(schema.CodeInvalidRequest, "the fleet has no image %.200q, and that is no registry reference; see GET /v1/images for the names", name)
	}
	return build.Base{}, schema.Errorf(schema.CodeInvalidRequest,
		"the fleet has no image %.200q, and its policy does not list the registry %[2]s; name an image of GET /v1/images, publish it with `sandfleet image push`, or ask the operator to import it or to put registries = [%[2]q] in the policy", name, ref.Host())
}
