package policy

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/sandfleet/sandfleet/internal/config"
	"github.com/sandfleet/sandfleet/internal/wire"
	"github.com/sandfleet/sandfleet/schema"
)

func parse(t *testing.T, text string) *Policy {
	t.Helper()
	file, err := config.Parse("p.hcl", []byte(text))
	if err != nil {
		t.Fatal(err)
	}
	return New(file)
}

func TestByKey(t *testing.T) {
	digest := fmt.Sprintf("%X", sha256.Sum256([]byte("secret")))
	keyed := `tenant "acme" { api_key_sha256 = ["` + digest + `"] }` + "\n" + `tenant "default" {}`
	for _, c := range []struct{ policy, key, want string }{
		{"", "anything", "default"},
		{`tenant "default" { max_running = 1 }`, "", "default"},
		{`tenant "acme" {}`, "", ""},
		{keyed, "secret", "acme"},
		{keyed, "", ""},
		{keyed, "wrong", ""},
		{keyed, digest, ""},
	} {
		tenant, err := parse(t, c.policy).ByKey(c.key)
		refusal, _ := errors.AsType[*schema.Error](err)
		if c.want == "" && (refusal == nil || refusal.Code != schema.CodeUnauthenticated) || c.want != "" && (err != nil || tenant.Name != c.want) {
			t.Errorf("key %q under %q: got %v, %v", c.key, c.policy, tenant, err)
		}
	}
}

func TestDefaultTenantExistsOnlyUntilOthersDo(t *testing.T) {
	tenant, err := parse(t, `network "n" { allow = [] }`).ByName(DefaultTenant)
	if err != nil || tenant.Check(schema.Request{Network: "n"}) != nil || tenant.Check(schema.Request{Network: "other"}) == nil {
		t.Errorf("got %v, %v; want the one network granted", tenant, err)
	}
	if _, err := parse(t, `tenant "acme" {}`).ByName(DefaultTenant); err == nil {
		t.Error("the default tenant outlived the first real one")
	}
}

var strict = &Tenant{Tenant: config.Tenant{
	Name: "acme", MinimumTier: schema.TierContainer, Images: []string{"base", "data"}, Networks: []string{"pypi"},
	MaxLimits: schema.Limits{TimeoutMS: 60000, CPUMS: 500, CPUs: 0.5, MemoryMB: 128, Processes: 16, DiskMB: 1024, OutputBytes: 100},
}}

func TestAskingForMoreNamesTheRule(t *testing.T) {
	for rule, req := range map[string]schema.Request{
		"minimum_tier":            {Tier: schema.TierProcess},
		"networks":                {Network: "github"},
		"max_limits.timeout_ms":   {Limits: schema.Limits{TimeoutMS: 60001}},
		"max_limits.cpu_ms":       {Limits: schema.Limits{CPUMS: 501}},
		"max_limits.cpus":         {Limits: schema.Limits{CPUs: 0.6}},
		"max_limits.memory_mb":    {Limits: schema.Limits{MemoryMB: 129}},
		"max_limits.processes":    {Limits: schema.Limits{Processes: 17}},
		"max_limits.disk_mb":      {Limits: schema.Limits{DiskMB: 1025}},
		"max_limits.output_bytes": {Limits: schema.Limits{OutputBytes: 101}},
	} {
		session := schema.SessionRequest{Tier: req.Tier, Image: req.Image, Network: req.Network, Limits: req.Limits}
		for _, err := range []error{strict.Apply(&req, schema.TierMicroVM), strict.ApplySession(&session, schema.TierMicroVM)} {
			refusal, _ := errors.AsType[*schema.Error](err)
			if refusal == nil || refusal.Code != schema.CodeForbidden || refusal.Field == "" || !strings.Contains(refusal.Message, "rule "+rule) {
				t.Errorf("%s: got %v", rule, err)
			}
		}
	}
	if err := strict.Check(schema.Request{Tier: schema.TierContainer, Image: "data", Network: "pypi", Limits: strict.MaxLimits}); err != nil {
		t.Errorf("exactly the ceilings: %v", err)
	}
}

func TestUnsetLimitsTakeTheLowerOfDefaultAndCeiling(t *testing.T) {
	req := schema.Request{Limits: schema.Limits{Processes: 4}}
	err := strict.Apply(&req, schema.TierProcess)
	want := schema.Limits{TimeoutMS: 30000, CPUMS: 500, CPUs: 0.5, MemoryMB: 128, Processes: 4, DiskMB: 256, OutputBytes: 100}
	if err != nil || req.Limits != want || req.Image != "base" {
		t.Errorf("got %+v, %v", req, err)
	}
}

func TestTierChoice(t *testing.T) {
	const process, container, microvm = schema.TierProcess, schema.TierContainer, schema.TierMicroVM
	for _, c := range []struct{ asked, tenant, minimum, fleet, want schema.Tier }{
		{"", "", "", container, container},
		{"", process, "", microvm, process},
		{"", "", container, process, container},
		{"", "", container, microvm, microvm},
		{container, microvm, container, microvm, container},
	} {
		tenant, req := &Tenant{Tenant: config.Tenant{DefaultTier: c.tenant, MinimumTier: c.minimum}}, schema.Request{Tier: c.asked}
		if err := tenant.Apply(&req, c.fleet); err != nil || req.Tier != c.want {
			t.Errorf("%+v: got %q, %v", c, req.Tier, err)
		}
	}
}

func TestWhereRootIsAllowed(t *testing.T) {
	load := func(path string) *Policy {
		file, err := config.Load(path)
		if err != nil {
			t.Fatal(err)
		}
		return New(file)
	}
	everywhere, microVMOnly := schema.Tiers(), []schema.Tier{schema.TierMicroVM}
	for name, c := range map[string]struct {
		policy *Policy
		tenant string
		want   []schema.Tier
	}{
		"no file":                {load(""), DefaultTenant, everywhere},
		"an empty file":          {parse(t, ""), DefaultTenant, microVMOnly},
		"only networks":          {parse(t, `network "n" { allow = [] }`), DefaultTenant, microVMOnly},
		"a first release's file": {load("../../../internal/config/testdata/v1.hcl"), "acme", microVMOnly},
		"true":                   {parse(t, `tenant "a" { allow_root = true }`), "a", everywhere},
		"false":                  {parse(t, `tenant "a" { allow_root = false }`), "a", nil},
	} {
		tenant, err := c.policy.ByName(c.tenant)
		if err != nil {
			t.Fatal(err)
		}
		for _, tier := range schema.Tiers() {
			want, err := slices.Contains(c.want, tier), tenant.CheckUser(tier, schema.Root)
			refused := wire.HasCode(err, schema.CodeForbidden) && strings.Contains(err.Error(), "allow_root = true")
			if tenant.AllowsRoot(tier) != want || want && err != nil || !want && !refused {
				t.Errorf("%s, root on %s: got %v", name, tier, err)
			}
			if err := cmp.Or(tenant.CheckUser(tier, ""), tenant.CheckUser(tier, schema.Unprivileged)); err != nil {
				t.Errorf("%s, user on %s: got %v", name, tier, err)
			}
			if err := tenant.CheckUser(tier, "admin"); !wire.HasCode(err, schema.CodeInvalidRequest) {
				t.Errorf("%s, admin on %s: got %v", name, tier, err)
			}
		}
	}
}

func TestRootIsJudgedOnTheTierThatTheJobGets(t *testing.T) {
	tenant := &Tenant{}
	if err := tenant.Apply(&schema.Request{User: schema.Root}, schema.TierMicroVM); err != nil {
		t.Error(err)
	}
	if err := tenant.Apply(&schema.Request{User: schema.Root}, schema.TierContainer); !wire.HasCode(err, schema.CodeForbidden) {
		t.Errorf("got %v", err)
	}
}

func TestADiskIsLargerByDefaultUpToTheCeiling(t *testing.T) {
	for tenant, want := range map[*Tenant]int64{{}: 4096, strict: 1024} {
		disk, root, session := schema.Request{Disk: true}, schema.Request{User: schema.Root}, schema.SessionRequest{}
		err := cmp.Or(tenant.Apply(&disk, schema.TierMicroVM), tenant.Apply(&root, schema.TierMicroVM), tenant.ApplySession(&session, schema.TierMicroVM))
		if err != nil || disk.Limits.DiskMB != want || root.Limits.DiskMB != want || session.Limits.DiskMB != want {
			t.Errorf("got %+v, %+v, %+v and %v; want %d", disk.Limits, root.Limits, session.Limits, err, want)
		}
	}
}

func TestImagesAreHeldToTheList(t *testing.T) {
	for name, allowed := range map[string]bool{"base": true, "data:latest": true, "data:v2": false, "host": false} {
		if err := strict.CheckImage(name); (err == nil) != allowed || err != nil && !strings.Contains(err.Error(), "rule images") {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

func TestWhoMakesImages(t *testing.T) {
	key := func(text string) string { return fmt.Sprintf(`api_key_sha256 = ["%x"]`, sha256.Sum256([]byte(text))) }
	operator := `operator "ann" { ` + key("ann") + " }\n"
	keyed := parse(t, operator+`tenant "plain" { `+key("plain")+" }\n"+`tenant "maker" {`+"\n"+key("maker")+"\nallow_builds = true\n}")
	for _, c := range []struct {
		policy                      *Policy
		key                         string
		builds, fleetWide, operator bool
	}{
		{New(&config.File{Absent: true}), "", true, true, false},
		{parse(t, ""), "", false, false, false},
		{parse(t, operator), "other", false, false, false},
		{parse(t, operator), "ann", true, true, true},
		{keyed, "ann", true, true, true},
		{keyed, "plain", false, false, false},
		{keyed, "maker", true, false, false},
	} {
		got, err := c.policy.ByKey(c.key)
		if err != nil || (got.CheckBuilds() == nil) != c.builds || got.FleetWide != c.fleetWide || got.Operator != c.operator {
			t.Errorf("key %q: got %+v, %v", c.key, got, err)
		}
	}
	if _, err := keyed.ByName("_fleet"); err == nil {
		t.Error("a NATS subject can name the operators' tenant")
	}
}
