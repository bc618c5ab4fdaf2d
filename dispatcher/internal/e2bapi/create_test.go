package e2bapi

import (
	"context"
	"slices"
	"testing"

	"github.com/sandfleet/sandfleet/dispatcher/internal/door"
	"github.com/sandfleet/sandfleet/schema"
)

// rebuilt is a tenant whose template is replaced just after it has first been read.
type rebuilt struct {
	door.Tenant
	now, next schema.Image
	deleted   []string
}

func (*rebuilt) Name() string             { return "acme" }
func (*rebuilt) E2BNetwork() string       { return "" }
func (*rebuilt) CheckPublicPorts() error  { return nil }
func (*rebuilt) MaxLimits() schema.Limits { return schema.Limits{} }

func (r *rebuilt) GetImage(context.Context, string) (image schema.Image, err error) {
	image, r.now = r.now, r.next
	return image, nil
}

func (r *rebuilt) CreateSession(_ context.Context, req schema.SessionRequest) (schema.Session, error) {
	return schema.Session{ID: req.Metadata[tokenKey], ImageDigest: r.now.Digest, Limits: req.Limits, Metadata: req.Metadata}, nil
}

func (r *rebuilt) DeleteSession(_ context.Context, id string) error {
	r.deleted = append(r.deleted, id)
	return nil
}

func TestASandboxHasTheSettingsOfItsOwnBuild(t *testing.T) {
	tenant := &rebuilt{
		now:  schema.Image{Digest: "old", Labels: map[string]string{buildLabel: "1", memoryLabel: "100", startLabel: "user"}},
		next: schema.Image{Digest: "new", Labels: map[string]string{buildLabel: "2", memoryLabel: "200"}},
	}
	info, err := createRequest{Template: "app"}.create(t.Context(), tenant, "")
	if err != nil || info.Limits.MemoryMB != 200 || len(tenant.deleted) != 1 || slices.Contains(tenant.deleted, info.ID) {
		t.Errorf("got %+v and %v, and deleted %q", info, err, tenant.deleted)
	}
}

// lacking is a tenant that has no image, and whose sessions are refused for one field.
type lacking struct {
	*rebuilt
	field string
}

func (lacking) GetImage(context.Context, string) (schema.Image, error) {
	return schema.Image{}, schema.Errorf(schema.CodeNotFound, "no image")
}

func (lacking) GetSnapshot(context.Context, string) (schema.Snapshot, error) {
	return schema.Snapshot{}, schema.Errorf(schema.CodeNotFound, "no snapshot")
}

func (lacking) ListSnapshots(context.Context) ([]schema.Snapshot, error) { return nil, nil }

func (l lacking) CreateSession(context.Context, schema.SessionRequest) (schema.Session, error) {
	return schema.Session{}, &schema.Error{Code: schema.CodeUnavailable, Field: l.field}
}

func TestOnlyAnUnknownTemplateIsNotFound(t *testing.T) {
	for _, c := range []struct {
		template, field string
		want            int
	}{{"absent", "image", 404}, {"absent", "", 503}, {"absent", "tier", 503}, {"base", "image", 503}} {
		_, err := createRequest{Template: c.template}.create(t.Context(), lacking{&rebuilt{}, c.field}, "")
		if status, _, message := classify(err); status != c.want {
			t.Errorf("%+v: got %d, %s", c, status, message)
		}
	}
}
