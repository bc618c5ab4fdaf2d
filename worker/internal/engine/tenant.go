package engine

import (
	"context"

	"github.com/sandfleet/sandfleet/schema"
	"github.com/sandfleet/sandfleet/worker/internal/cpu"
)

type tenantKey struct{}

// ForTenant names the tenant of the jobs and sessions that are started with the context. Tenants get equal shares of the processors.
func ForTenant(ctx context.Context, tenant string) context.Context {
	return context.WithValue(ctx, tenantKey{}, tenant)
}

// claim gives a sandbox its share, until it is destroyed.
func (b *box) claim(ctx context.Context, session bool, limits schema.Limits) {
	tenant, _ := ctx.Value(tenantKey{}).(string)
	b.share.Store(cpu.Claim(b.place, cpu.Owner{Tenant: tenant, Session: session}, limits.CPUs))
}
