package door

import (
	"github.com/sandfleet/sandfleet/internal/wire"
	"github.com/sandfleet/sandfleet/schema"
)

// CheckJob refuses the fields that a tenant which is not Lasting would ignore.
func CheckJob(t Tenant, req schema.Request) error {
	return CheckSession(t, schema.SessionRequest{Snapshot: req.Snapshot, Labels: req.Labels})
}

// CheckSession is CheckJob for a new session.
func CheckSession(t Tenant, req schema.SessionRequest) error {
	if _, lasts := t.(Lasting); lasts {
		return nil
	}
	for field, set := range map[string]bool{
		"snapshot": req.Snapshot != "", "labels": req.Labels != nil,
		"on_idle": req.OnIdle == schema.IdlePause, "snapshot_every_ms": req.SnapshotEveryMS != 0,
	} {
		if set {
			return wire.Invalid(field, "%s is not supported by this fleet; remove it", field)
		}
	}
	return nil
}
