package microvm

import (
	"context"
	"testing"

	"github.com/sandfleet/sandfleet/internal/snapshot"
	"github.com/sandfleet/sandfleet/schema"
	"github.com/sandfleet/sandfleet/worker/internal/engine"
	"github.com/sandfleet/sandfleet/worker/internal/sandbox"
)

var (
	scope          = snapshot.Scope{Tenant: "test", Tier: schema.TierMicroVM}
	patientSession = schema.SessionRequest{Limits: schema.Limits{MemoryMB: smallestClassMB, TimeoutMS: patientMS}}
)

// held is a session, and the driver of an engine that has no other, which lets a test see the sandbox.
type held struct {
	*engine.Session
	box    *box
	engine *engine.Engine
}

// restorer is a tier that tells of the sandbox that it restores.
type restorer struct {
	once
	keep func(sandbox.Sandbox, error) (sandbox.Sandbox, error)
}

func (r restorer) Restore(ctx context.Context, spec sandbox.Spec, from snapshot.Source) (sandbox.Sandbox, error) {
	return r.keep(r.once.Restore(ctx, spec, from))
}

// hold returns an engine with no session yet, which makes at most one new sandbox and lasts as long as the test.
func (o opened) hold(t testing.TB, fresh bool) *held {
	h := &held{}
	tier := restorer{once{o, make(chan createFunc, 1)}, func(made sandbox.Sandbox, err error) (sandbox.Sandbox, error) {
		h.box, _ = made.(*box)
		return made, err
	}}
	if fresh {
		tier.unused <- func(ctx context.Context, spec sandbox.Spec) (sandbox.Sandbox, error) {
			return tier.keep(o.Create(ctx, spec))
		}
	}
	h.engine = engine.New(tier, o.image, 1, o.Log)
	t.Cleanup(h.engine.Close)
	return h
}

func (o opened) session(t testing.TB) *held {
	t.Helper()
	h := o.hold(t, true)
	var err error
	h.Session, err = h.engine.Open(t.Context(), patientSession, nil, false)
	must(t, err)
	t.Cleanup(h.Close)
	return h
}

// fork expects the memory to be kept.
func (o opened) fork(t testing.TB, from engine.Origin) *held {
	t.Helper()
	h := o.hold(t, false)
	s, kept, err := h.engine.Resume(t.Context(), patientSession, nil, false, from)
	must(t, err)
	if t.Cleanup(s.Close); !kept {
		t.Fatal(s.WhyNoMemory())
	}
	h.Session = s
	return h
}

func (h *held) cell(t testing.TB, code string) string {
	t.Helper()
	result, err := h.Exec(t.Context(), schema.Request{Code: code}, nil)
	must(t, err)
	if result.Status != schema.StatusOK {
		t.Fatalf("%s gave %s: %s", code, result.Status, result.Stderr)
	}
	return result.Stdout
}

func (h *held) prints(t testing.TB, code, want string) {
	t.Helper()
	if got := h.cell(t, code); got != want {
		t.Errorf("%s printed %q, want %q", code, got, want)
	}
}

// save returns a snapshot with memory, and the MiB that it added to the store.
func (h *held) save(t testing.TB, store *snapshot.Store) (engine.Origin, float64) {
	t.Helper()
	writer := store.Begin(scope)
	defer writer.Abort()
	saved, err := h.Save(t.Context(), writer, true)
	must(t, err)
	if saved.Memory == "" {
		t.Fatal(saved.WhyNoMemory)
	}
	manifest, stored, err := writer.Commit(t.Context(), snapshot.Manifest{})
	must(t, err)
	parts, err := store.Get(t.Context(), scope, manifest.ID)
	must(t, err)
	return engine.Origin{Saved: saved, Parts: parts}, float64(stored) / (1 << 20)
}
