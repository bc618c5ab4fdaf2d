package e2bapi

import (
	"cmp"
	"context"
	"io"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"time"

	"github.com/sandfleet/sandfleet/dispatcher/internal/door"
	"github.com/sandfleet/sandfleet/dispatcher/internal/door/doorhttp"
	"github.com/sandfleet/sandfleet/internal/wire"
	"github.com/sandfleet/sandfleet/schema"
)

const (
	uploadsPath = "/template-files/"
	ticketLife  = time.Hour
)

var (
	filesHashPattern = regexp.MustCompile(`^[0-9a-f]{64}$`)
	errTicket        = schema.Errorf(schema.CodeForbidden, "this upload URL is unknown, used or expired; run the build again")
)

// ticket allows one upload, which the SDKs send with no API key.
type ticket struct {
	Hash  string      `json:"hash"`
	Tier  schema.Tier `json:"tier"`
	Until time.Time   `json:"until"`
}

// uploaded is what a copy step's hash stands for. The hash is the SDK's, and cannot be checked.
type uploaded struct {
	// Digest is that of a layer, which has the files in a folder named as the hash.
	Digest string `json:"digest"`
	// Link is set if the upload is one symbolic link, which has the path Name.
	Link string `json:"link,omitempty"`
	Name string `json:"name,omitempty"`
}

func ticketKey(secret string) string { return "ticket/" + secret }
func filesKey(hash string) string    { return "files/" + hash }

// findFiles returns the zero value unless the tier has the files.
func findFiles(ctx context.Context, tenant door.Tenant, tier schema.Tier, hash string) (uploaded, error) {
	if !filesHashPattern.MatchString(hash) {
		return uploaded{}, invalid("the hash of a copy's files is %.80q; it must be 64 lower-case hex digits", hash)
	}
	files, err := getNote[uploaded](ctx, tenant, filesKey(hash))
	if err != nil || files.Digest == "" {
		return files, err
	}
	if _, err = tenant.GetLayer(ctx, tier, files.Digest); wire.HasCode(err, schema.CodeNotFound) {
		return uploaded{}, nil
	}
	return files, err
}

// offerUpload gives a URL even for files that are present, as the caller may want to force it.
func (s *server) offerUpload(w http.ResponseWriter, r *http.Request, tenant door.Tenant) error {
	if err := tenant.CheckBuilds(); err != nil {
		return err
	}
	if _, err := s.gate.ByName(tenant.Name()); err != nil {
		return schema.Errorf(schema.CodeForbidden, "an operator's key cannot upload a template's files; use a tenant's key, or build the fleet's image with `sandfleet image build`")
	}
	allowed, secret := ticket{Hash: r.PathValue("hash"), Tier: tierOf(r), Until: time.Now().Add(ticketLife)}, newToken(tenant)
	files, err := findFiles(r.Context(), tenant, allowed.Tier, allowed.Hash)
	if err == nil {
		err = putNote(r.Context(), tenant, ticketKey(secret), allowed)
	}
	if err != nil {
		return err
	}
	address := url.URL{Scheme: "http", Host: r.Host, Path: uploadsPath + secret}
	if r.TLS != nil || strings.HasPrefix(r.Header.Get("X-Forwarded-Proto"), "https") {
		address.Scheme = "https"
	}
	return doorhttp.WriteJSON(w, http.StatusCreated, map[string]any{"present": files.Digest != "", "url": address.String()})
}

func (s *server) takeUpload(w http.ResponseWriter, r *http.Request) {
	if err := s.redeem(r.Context(), r.PathValue("ticket"), r.Body); err != nil {
		refuse(w, r, err)
	}
}

func (s *server) redeem(ctx context.Context, secret string, body io.Reader) error {
	name, _, _ := strings.Cut(secret, ".")
	tenant, err := s.gate.ByName(name)
	if err != nil {
		return errTicket
	}
	allowed, err := getNote[ticket](ctx, tenant, ticketKey(secret))
	if err != nil || time.Now().After(allowed.Until) {
		return cmp.Or(err, error(errTicket))
	}
	if err := putNote(ctx, tenant, ticketKey(secret), ticket{}); err != nil {
		return err
	}
	files, err := storeFiles(ctx, tenant, allowed, body)
	if err != nil {
		return err
	}
	return putNote(ctx, tenant, filesKey(allowed.Hash), files)
}

func storeFiles(ctx context.Context, images door.Images, allowed ticket, body io.Reader) (files uploaded, err error) {
	from, to := io.Pipe()
	repacked := make(chan struct{})
	go func() {
		defer close(repacked)
		var err error
		files, err = repack(to, body, allowed.Hash)
		to.CloseWithError(err)
	}()
	layer, err := images.PutLayer(ctx, allowed.Tier, "", from)
	from.Close()
	<-repacked
	files.Digest = layer.Digest
	return files, err
}
