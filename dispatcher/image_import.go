package dispatcher

import (
	"context"

	"github.com/sandfleet/sandfleet/schema"
)

func (t tenant) importImage(context.Context, schema.ImageRequest, func(schema.Event)) (made, error) {
	return made{}, unavailable("this dispatcher cannot import from a registry")
}
