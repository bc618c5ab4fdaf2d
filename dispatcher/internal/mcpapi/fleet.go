package mcpapi

import (
	"context"
	"io"

	"github.com/sandfleet/sandfleet/dispatcher/internal/door"
	"github.com/sandfleet/sandfleet/schema"
)

// fleet is a tenant in the form that the tools take.
type fleet struct{ door.Tenant }

func (f fleet) Exec(ctx context.Context, id string, cell schema.Request) (schema.Result, error) {
	return f.Session(id).Exec(ctx, cell, nil)
}

func (f fleet) Write(ctx context.Context, id string, user schema.User, path string, content io.Reader) (schema.FileInfo, error) {
	return f.Session(id).As(user).Write(ctx, path, content)
}

func (f fleet) Read(ctx context.Context, id string, user schema.User, path string, w io.Writer) error {
	return f.Session(id).As(user).Read(ctx, path, 0, -1, w)
}
