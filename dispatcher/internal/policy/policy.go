// Package policy finds a caller's tenant, and holds each request to what the
// operator allows that tenant. Every error is a *schema.Error.
package policy

import (
	"crypto/sha256"
	"maps"
	"slices"

	"github.com/sandfleet/sandfleet/internal/config"
	"github.com/sandfleet/sandfleet/internal/imagestore"
	"github.com/sandfleet/sandfleet/schema"
)

// DefaultTenant is who calls a fleet that has no keys.
const DefaultTenant = config.DefaultTenant

// Policy never changes and is safe for concurrent use. A reload makes another.
type Policy struct {
	byName    map[string]*Tenant
	byKey     map[config.KeyHash]*Tenant
	operators map[config.KeyHash]*Tenant
	// fleet is the tenant as which operators act.
	fleet               Tenant
	metricsForOperators bool
}

// New returns the policy of a file. With no tenants in it there is
// DefaultTenant, which has no ceilings and may use every network. If there is
// no file at all, it may also be root on every tier, have public ports, and make the fleet's images.
func New(file *config.File) *Policy {
	p := &Policy{byName: map[string]*Tenant{}, byKey: map[config.KeyHash]*Tenant{}, operators: map[config.KeyHash]*Tenant{}}
	for name, rules := range file.Tenants {
		tenant := &Tenant{Tenant: rules, Registries: file.Registries}
		p.byName[name] = tenant
		for _, hash := range rules.KeyHashes {
			p.byKey[hash] = tenant
		}
	}
	p.metricsForOperators = file.MetricsForOperators
	networks := slices.Sorted(maps.Keys(file.Networks))
	unbound := func(name string) Tenant {
		rules := config.Tenant{Name: name, Networks: networks, AllowRoot: new(true), AllowBuilds: true, AllowPublicPorts: true}
		return Tenant{Tenant: rules, Registries: file.Registries, FleetWide: true}
	}
	if file.Absent {
		p.byName[DefaultTenant] = new(unbound(DefaultTenant))
	} else if len(file.Tenants) == 0 {
		p.byName[DefaultTenant] = &Tenant{Tenant: config.Tenant{Name: DefaultTenant, Networks: networks}}
	}
	p.fleet = unbound(imagestore.Fleet)
	for name, hashes := range file.Operators {
		operator := p.fleet
		operator.Operator, operator.OperatorName = true, name
		for _, hash := range hashes {
			p.operators[hash] = &operator
		}
	}
	return p
}

// Keyless reports whether no tenant has a key.
func (p *Policy) Keyless() bool { return len(p.byKey) == 0 }

// Tenants counts them.
func (p *Policy) Tenants() int { return len(p.byName) }

// CheckMetrics refuses a key that may not read the fleet's metrics.
func (p *Policy) CheckMetrics(key string) error {
	caller, err := p.ByKey(key)
	if err != nil {
		return err
	}
	return p.CheckMetricsOf(caller)
}

// CheckMetricsOf is CheckMetrics for a caller that is known.
func (p *Policy) CheckMetricsOf(caller *Tenant) error {
	if p.metricsForOperators && !caller.Operator {
		return schema.Errorf(schema.CodeForbidden, `the policy has metrics = "operators"; send an operator's key`)
	}
	return nil
}

// ByKey returns the tenant or the operator that owns a key. A keyless policy ignores
// any key but an operator's and returns DefaultTenant, unless it lists only other tenants.
func (p *Policy) ByKey(key string) (*Tenant, error) {
	// The time of a lookup depends on the digest, which tells nothing of a key.
	hash := sha256.Sum256([]byte(key))
	if operator, ok := p.operators[hash]; ok {
		return operator, nil
	}
	if p.Keyless() {
		if tenant, ok := p.byName[DefaultTenant]; ok {
			return tenant, nil
		}
		return nil, schema.Errorf(schema.CodeUnauthenticated, "the policy gives no tenant an API key; the operator makes one with `sandfleet key`")
	}
	if key == "" {
		return nil, schema.Errorf(schema.CodeUnauthenticated, "this fleet needs an API key; send the header `Authorization: Bearer KEY`, or set SANDFLEET_API_KEY")
	}
	if tenant, ok := p.byKey[hash]; ok {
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

// OfStored returns the rules for work that was accepted earlier, which may be an operator's.
func (p *Policy) OfStored(tenant string) (*Tenant, error) {
	if tenant == p.fleet.Name {
		return &p.fleet, nil
	}
	return p.ByName(tenant)
}

// All lists every tenant, and the one as which operators act.
func (p *Policy) All() []*Tenant { return append(slices.Collect(maps.Values(p.byName)), &p.fleet) }
