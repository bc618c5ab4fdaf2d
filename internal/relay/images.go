package relay

import (
	"context"

	"github.com/sandfleet/sandfleet/schema"
)

// ShareImage has the worker put an image that it was started with in its tier's store, as
// the fleet's, and returns the digest that it has there. It needs no session id.
func (c Client) ShareImage(ctx context.Context, name string) (string, error) {
	return call[string](ctx, c, args{Op: "share_image", Opening: Opening{Request: schema.SessionRequest{Image: name}}}, streams{})
}
