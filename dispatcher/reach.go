package dispatcher

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/sandfleet/sandfleet/dispatcher/internal/door"
	"github.com/sandfleet/sandfleet/dispatcher/internal/policy"
	"github.com/sandfleet/sandfleet/internal/config"
	"github.com/sandfleet/sandfleet/internal/imagestore"
	"github.com/sandfleet/sandfleet/internal/queue"
	"github.com/sandfleet/sandfleet/internal/saved"
	"github.com/sandfleet/sandfleet/internal/telemetry"
	"github.com/sandfleet/sandfleet/internal/wire"
	"github.com/sandfleet/sandfleet/schema"
)

// sight says whose work a tenant's lists have.
type sight int

const (
	ownWork sight = iota
	// allWork is an operator's.
	allWork
	// noWork is that of a tenant that asked for another's.
	noWork
)

// parallelTenants bounds the tenants whose stores are read at once.
const parallelTenants = 8

func validOwner(name string) bool { return name == imagestore.Fleet || config.ValidName(name) }

func (t tenant) Reach(ctx context.Context, target door.Target) (door.Tenant, error) {
	reached, err := t.reachFor(ctx, target)
	return reached, t.d.refuse(ctx, err)
}

func (t tenant) reachFor(ctx context.Context, target door.Target) (_ tenant, err error) {
	owner := target.Tenant
	switch {
	case owner != "" && !validOwner(owner):
		return t, wire.Invalid("tenant", "tenant is %.50q; a tenant's name is 1 to 32 lower-case letters, digits and hyphens", owner)
	case t.rules.Operator:
	case owner == "" || owner == t.Name():
		return t, nil
	case target.Kind == door.AboutList:
		t.sees = noWork
		return t, nil
	default:
		return t, unknownImage(target.ID) // Nothing else is named with its tenant.
	}
	if owner == "" && target.Kind == door.AboutList {
		t.sees = allWork
		t.auditOperator("*", "call", target.Call)
		return t, nil
	}
	if owner == "" {
		if owner, err = t.d.ownerOf(ctx, target); err != nil {
			return t, err
		}
	}
	if owner == "" || owner == t.Name() {
		return t, nil
	}
	if target.Kind == door.AboutList {
		t.auditOperator(owner, "call", target.Call)
	} else {
		t.auditOperator(owner, "call", target.Call, string(target.Kind), target.ID)
	}
	return t.d.tenantNamed(owner), nil
}

func (t tenant) auditOperator(actedOn string, fields ...any) {
	telemetry.Operate(t.d.o.Audit, cmp.Or(t.rules.OperatorName, t.Name()), actedOn, fields...)
}

// tenantNamed also returns one that the policy no longer has.
func (d *Dispatcher) tenantNamed(name string) tenant {
	rules, err := d.policy.Load().OfStored(name)
	if err != nil {
		rules = &policy.Tenant{Tenant: config.Tenant{Name: name}, Removed: true}
	}
	return tenant{d: d, rules: rules}
}

// seen returns the tenants whose work is in the lists, by name.
func (t tenant) seen(ctx context.Context) ([]string, error) {
	switch t.sees {
	case noWork:
		return nil, nil
	case ownWork:
		return []string{t.Name()}, nil
	}
	return t.d.tenantNames(ctx)
}

// tenantNames has those of the policy, and those that have left sessions, images or usage behind.
func (d *Dispatcher) tenantNames(ctx context.Context) ([]string, error) {
	catalogue, err := d.names(ctx)
	if err == nil {
		err = cmp.Or(d.keeper.follow(ctx), d.bills.follow(ctx, d.queue, d.served.tiers()))
	}
	if err != nil {
		return nil, err
	}
	names := d.bills.tenants()
	for _, rules := range d.policy.Load().All() {
		names[rules.Name] = true
	}
	catalogue.each(func(e queue.Entry) { names[e.Owner] = true })
	d.ledger.each(func(r queue.SessionRecord) { names[r.Ref.Tenant] = true })
	maps.DeleteFunc(names, func(name string, _ bool) bool { return !validOwner(name) })
	return slices.Sorted(maps.Keys(names)), nil
}

// gather joins what it finds for each tenant, in no order.
func gather[T any](d *Dispatcher, names []string, find func(tenant) ([]T, error)) (all []T, err error) {
	var mu sync.Mutex
	var finding errgroup.Group
	finding.SetLimit(parallelTenants)
	for _, name := range names {
		finding.Go(func() error {
			found, err := find(d.tenantNamed(name))
			mu.Lock()
			defer mu.Unlock()
			all = append(all, found...)
			return err
		})
	}
	err = finding.Wait()
	return all, err
}

// ownerOf returns "" if it finds none.
func (d *Dispatcher) ownerOf(ctx context.Context, target door.Target) (string, error) {
	switch target.Kind {
	case door.AboutExecution:
		return d.ownerOfExecution(ctx, target.ID)
	case door.AboutSession:
		return d.ownerOfSession(ctx, target.ID)
	case door.AboutSnapshot:
		return d.ownerOfSnapshot(ctx, target.ID)
	}
	return d.ownerOfImage(ctx, schema.ImageName(target.ID))
}

func (d *Dispatcher) ownerOfExecution(ctx context.Context, id string) (string, error) {
	named, ok := queue.ParseID(id)
	if !ok {
		return "", nil
	}
	tiers, err := d.allTiers(ctx)
	if err != nil {
		return "", err
	}
	// A cell is with its worker until its result is stored.
	if (queue.Ref{ID: id}).Cell() {
		if started := d.started(ctx, "", id); len(started) > 0 {
			return started[0].Tenant, nil
		}
	}
	for _, tier := range tiers {
		if named == "" || tier == named {
			if owner, err := d.queue.History.TenantOf(ctx, tier, id); owner != "" || err != nil {
				return owner, err
			}
		}
	}
	return "", nil
}

// ownerOfSession goes by the checksum of an id that has no record, such as that of a session which has ended.
func (d *Dispatcher) ownerOfSession(ctx context.Context, id string) (string, error) {
	if owner := d.ledger.tenant(id); owner != "" {
		return owner, nil
	}
	if err := cmp.Or(d.served.await(ctx, d.served.ready), d.keeper.follow(ctx)); err != nil {
		return "", err
	}
	if owner := d.ledger.tenant(id); owner != "" {
		return owner, nil
	}
	for _, rules := range d.policy.Load().All() {
		if _, ok := queue.ParseSession(rules.Name, id); ok {
			return rules.Name, nil
		}
	}
	return "", nil
}

func (d *Dispatcher) ownerOfSnapshot(ctx context.Context, id string) (string, error) {
	if _, ok := saved.TierOf(id); !ok {
		return "", nil
	}
	names, err := d.tenantNames(ctx)
	if err != nil {
		return "", err
	}
	owners, err := gather(d, names, func(t tenant) ([]string, error) {
		switch _, err := t.findSnapshot(ctx, id); {
		case wire.HasCode(err, schema.CodeNotFound):
			return nil, nil
		case err != nil && !unreadable(err):
			return nil, err
		}
		return []string{t.Name()}, nil
	})
	if len(owners) > 0 {
		return owners[0], nil
	}
	return "", err
}

// ownerOfImage prefers the fleet's image, and a worker's.
func (d *Dispatcher) ownerOfImage(ctx context.Context, name string) (string, error) {
	if _, err := d.tenantNamed(imagestore.Fleet).getImage(ctx, name); name == "" || !wire.HasCode(err, schema.CodeNotFound) {
		return "", nil // The call itself meets any failure.
	}
	var owners []string
	d.catalogue.each(func(e queue.Entry) {
		if e.Name == name {
			owners = append(owners, e.Owner)
		}
	})
	if slices.Sort(owners); len(owners) > 1 {
		return "", &schema.Error{Code: schema.CodeConflict, Field: "tenant",
			Message: "several tenants have an image of that name, such as " + owners[0] + " and " + owners[1] + "; say whose with tenant"}
	}
	return cmp.Or(owners...), nil
}
