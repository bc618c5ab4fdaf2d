// Package policy finds a caller's tenant, and holds each request to what the
// operator allows that tenant. Every error is a *schema.Error.
package policy

import (
	"crypto/sha256"
	"maps"
	"slices"

	"github.com/sandfleet/sandfleet/internal/config"
	"github.com/sandfleet/sandfleet/schema"
)

// DefaultTenant is who calls a fleet that has no keys.
const DefaultTenant = "default"

// Policy never changes and is safe for concurrent use. A reload makes another.
type Policy struct {
	byName map[string]*Tenant
	byKey  map[config.KeyHash]*Tenant
}

// New returns the policy of a file. With no tenants in it there is
// DefaultTenant, which has no ceilings and may use every network. If there is
// no file at all, it may also be root on every tier.
func New(file *config.File) *Policy {
	p := &Policy{byName: map[string]*Tenant{}, byKey: map[config.KeyHash]*Tenant{}}
	for name, rules := range file.Tenants {
		tenant := &Tenant{rules}
		p.byName[name] = tenant
		for _, hash := range rules.KeyHashes {
			p.byKey[hash] = tenant
		}
	}
	if len(file.Tenants) == 0 {
		rules := config.Tenant{Name: DefaultTenant, Networks: slices.Sorted(maps.Keys(file.Networks))}
		if file.Absent {
			rules.AllowRoot = new(true)
		}
		p.byName[DefaultTenant] = &Tenant{rules}
	}
	return p
}

// Keyless reports whether no tenant has a key.
func (p *Policy) Keyless() bool { return len(p.byKey) == 0 }

// ByKey returns the tenant that owns a key. A keyless policy ignores the key
// and returns DefaultTenant, unless it lists only other tenants.
func (p *Policy) ByKey(key string) (*Tenant, error) {
	if p.Keyless() {
		if tenant, ok := p.byName[DefaultTenant]; ok {
			return tenant, nil
		}
		return nil, schema.Errorf(schema.CodeUnauthenticated, "the policy gives no tenant an API key; the operator makes one with `sandfleet key`")
	}
	if key == "" {
		return nil, schema.Errorf(schema.CodeUnauthenticated, "this fleet needs an API key; send the header `Authorization: Bearer KEY`, or set SANDFLEET_API_KEY")
	}
	// The time of a lookup depends on the digest, which tells nothing of a key.
	if tenant, ok := p.byKey[sha256.Sum256([]byte(key))]; ok {
		return tenant, nil
	}
	return nil, schema.Errorf(schema.CodeUnauthenticated, "this fleet does not know that API key; check it, or ask the operator for one")
}

// ByName returns a tenant that something else has authenticated.
func (p *Policy) ByName(name string) (*Tenant, error) {
	if tenant, ok := p.byName[name]; ok {
		return tenant, nil
	}
	return nil, schema.Errorf(schema.CodeUnauthenticated, "this fleet has no tenant %q; check the name in the subject, or ask the operator to add it", name)
}
