package client_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/sandfleet/sandfleet/client"
	"github.com/sandfleet/sandfleet/e2e/fleettest"
	"github.com/sandfleet/sandfleet/schema"
)

func TestAnotherTenantCannotTellThatASnapshotOrAPausedSessionExists(t *testing.T) {
	var policy string
	for _, name := range []string{"owner", "other"} {
		policy += fmt.Sprintf("tenant %q { api_key_sha256 = [%q] }\n", name, fleettest.KeyHash(name))
	}
	ctx, fleet := t.Context(), fleettest.Dev(t, "--config", fleettest.PolicyFile(t, policy))
	as := func(name, url string) *client.Client {
		return connect(t, url, client.WithTenant(name), client.WithAPIKey(name))
	}
	owner, others := as("owner", fleet.URL), []*client.Client{as("other", fleet.URL), as("other", fleet.NATSURL)}
	s, own := newSession(t, owner, schema.Limits{}), newSession(t, others[0], schema.Limits{})
	mark(t, s, "secret")
	taken := must(s.Snapshot(ctx, schema.SnapshotRequest{}))
	must(s.Pause(ctx, schema.PauseRequest{}))

	answers := func() (all []string) {
		for _, other := range others {
			for _, err := range slices.Concat(callsOnSnapshot(ctx, other, other.Session(own.ID()), taken.ID), callsOnSession(ctx, other.Session(s.ID()), taken.ID)) {
				expectRefusal(t, err, schema.CodeNotFound)
				all = append(all, fmt.Sprintf("%#v", err))
			}
			if snapshots, sessions := must(other.Snapshots(ctx)), must(other.Sessions(ctx)); len(snapshots) != 0 || len(sessions) != 1 {
				t.Errorf("listed %+v and %+v", snapshots, sessions)
			}
		}
		return all
	}
	whileThere := answers()
	if said := must(s.Info(ctx)); said.State != schema.SessionPaused {
		t.Errorf("the owner's session is now %+v", said)
	}
	expectMark(t, s, must(s.Rollback(ctx, taken.ID)), "secret")
	must(0, owner.DeleteSnapshot(ctx, taken.ID))
	must(0, s.Delete(ctx))
	if onceGone := answers(); !slices.Equal(whileThere, onceGone) {
		t.Errorf("the refusals were %q, and are %q", whileThere, onceGone)
	}
}
