package egress

import (
	"context"

	"github.com/sandfleet/sandfleet/schema"
)

// narrowing is a tenant's own rules. Its context ends when others take their place.
type narrowing struct {
	schema.Egress
	ctx     context.Context
	replace context.CancelFunc
}

// Narrow refuses from now on what the rules do not permit, and ends the connections that are open.
func (p *Proxy) Narrow(rules schema.Egress) {
	next := &narrowing{Egress: rules}
	next.ctx, next.replace = context.WithCancel(p.ctx)
	if old := p.narrowing.Swap(next); old != nil {
		old.replace()
	}
}
