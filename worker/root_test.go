//go:build linux

package worker

import (
	"testing"

	"github.com/sandfleet/sandfleet/dispatcher"
	"github.com/sandfleet/sandfleet/internal/queue"
	"github.com/sandfleet/sandfleet/schema"
)

func TestConsentToRootReachesTheSandbox(t *testing.T) {
	t.Parallel()
	r := newRig(t, tenant("unset", "")+tenant("yes", "allow_root = true")+tenant("no", "allow_root = false"),
		func(o *dispatcher.Options) { o.DefaultTier = schema.TierProcess })
	r.worker(Options{}, queue.Pool{Tier: schema.TierProcess}, queue.Pool{Tier: schema.TierMicroVM})
	for _, want := range []struct {
		tenant  string
		req     schema.Request
		tier    schema.Tier
		consent bool
	}{
		{"yes", schema.Request{User: schema.Root}, schema.TierProcess, true},
		{"yes", schema.Request{Disk: true}, schema.TierProcess, true},
		{"yes", schema.Request{}, schema.TierProcess, false},
		{"unset", schema.Request{Disk: true}, schema.TierProcess, false},
		{"unset", schema.Request{User: schema.Root}, schema.TierMicroVM, true},
		{"no", schema.Request{Disk: true, Tier: schema.TierMicroVM}, schema.TierMicroVM, false},
	} {
		c := r.as(want.tenant)
		want.req.Code = "hold"
		id, h := c.submit(want.req), r.next()
		close(h.release)
		if result := c.expect(id, schema.StatusOK); result.Tier != want.tier || h.job.AllowRoot != want.consent || result.Attempt != 1 {
			t.Errorf("%+v ran on %s in attempt %d, with consent %t", want, result.Tier, result.Attempt, h.job.AllowRoot)
		}
	}
	for name, tier := range map[string]schema.Tier{"unset": schema.TierProcess, "no": ""} {
		_, err := r.as(name).Run(t.Context(), schema.Request{User: schema.Root, Tier: tier})
		if refusal := r.refused(err, schema.CodeForbidden); refusal.Field != "user" {
			t.Errorf("blamed %q", refusal.Field)
		}
	}
}

func TestJobThatItsSandboxRefusesIsAnErrorAndNoFault(t *testing.T) {
	t.Parallel()
	r := newRig(t, "")
	_, s := r.worker(Options{})
	c := r.as("")
	result := c.expect(c.submit(schema.Request{Code: "refused", Disk: true}), schema.StatusError)
	if result.Reason != "this host has no disk to give" || s.runs.Load() != 1 {
		t.Errorf("after %d runs got %+v", s.runs.Load(), result)
	}
}
