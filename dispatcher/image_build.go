package dispatcher

import (
	"context"

	"github.com/sandfleet/sandfleet/schema"
)

func (t tenant) build(context.Context, schema.ImageRequest, func(schema.Event)) (made, error) {
	return made{}, unavailable("this dispatcher cannot build from a Dockerfile")
}
