package e2bapi

import (
	"crypto/sha256"
	"crypto/subtle"
	"encoding/base64"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/sandfleet/sandfleet/dispatcher/internal/door"
	"github.com/sandfleet/sandfleet/internal/wire"
	"github.com/sandfleet/sandfleet/schema"
)

// maxSignedBytes bounds what is hashed for each sandbox.
const maxSignedBytes = 1024

var errSignature = schema.Errorf(schema.CodeUnauthenticated, "the signature is not that of a live sandbox for this path, user and operation")

// bySignature admits the one upload or download that a sandbox's token has signed. The SDKs leave the
// sandbox's id out of such a URL if E2B_SANDBOX_URL is set, and then only the signature can find it.
func (s *server) bySignature(r *http.Request) (tenant door.Tenant, info schema.Session, err error) {
	query, operation := r.URL.Query(), "read"
	if r.Method == http.MethodPost {
		operation = "write"
	}
	before, after := strings.Join([]string{query.Get("path"), operation, query.Get("username"), ""}, ":"), ""
	if query.Has("signature_expiration") {
		at, err := strconv.ParseInt(query.Get("signature_expiration"), 10, 64)
		if err != nil || at < time.Now().Unix() {
			return nil, info, schema.Errorf(schema.CodeUnauthenticated, "signature is already expired")
		}
		after = ":" + strconv.FormatInt(at, 10)
	}
	if r.URL.Path != "/files" || len(before) > maxSignedBytes {
		return nil, info, errSignature
	}
	signature := []byte(query.Get("signature"))
	matches := func(token string) bool {
		sum := sha256.Sum256([]byte(before + token + after))
		return token != "" && subtle.ConstantTimeCompare(signature, base64.RawStdEncoding.AppendEncode([]byte("v1_"), sum[:])) == 1
	}
	if id := r.Header.Get(idHeader); id != "" {
		tenant, info, err = s.gate.BySession(r.Context(), id)
	} else {
		tenant, info, err = s.gate.ByToken(r.Context(), matches)
	}
	if !wire.HasCode(err, schema.CodeUnavailable) && (err != nil || !matches(info.Metadata[tokenKey])) {
		err = errSignature
	}
	return tenant, info, err
}
