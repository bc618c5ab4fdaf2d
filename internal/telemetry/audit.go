package telemetry

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"slices"
	"strings"

	"github.com/hashicorp/go-hclog"

	"github.com/sandfleet/sandfleet/internal/bulk"
	"github.com/sandfleet/sandfleet/schema"
)

// Audit is what the audit log holds about one execution, beyond its result.
type Audit struct {
	Tenant, CodeSHA256      string
	Image, Network, Session string
	// Snapshot is the one that a job started from.
	Snapshot string
	// User is logged if it is root.
	User schema.User
	// Contacted and Refused are the hosts that the egress proxy was asked for.
	Contacted, Refused []string
}

// CodeDigest returns the SHA-256, in hex, of a request's code, or of its command
// with a zero byte between arguments.
func CodeDigest(req schema.Request) string {
	code := req.Code
	if len(req.Command) > 0 {
		code = strings.Join(req.Command, "\x00")
	}
	sum := sha256.Sum256(bulk.Bytes(code))
	return hex.EncodeToString(sum[:])
}

// failure leaves out an exception's message, which can hold the tenant's data.
func failure(result schema.Result) []any {
	fields := []any{"duration_ms", cmp.Or(result.Timing.RunMS, result.Usage.WallMS)}
	outcome := result.Outcome
	if i := slices.IndexFunc(result.Cases, func(c schema.Outcome) bool { return c.Status == result.Status }); i >= 0 {
		outcome = result.Cases[i]
	} else if result.Status == schema.StatusCompileError && result.Compile != nil {
		outcome = *result.Compile
	}
	if outcome.ExitCode != nil {
		fields = append(fields, "exit_code", *outcome.ExitCode)
	}
	if outcome.Signal != "" {
		fields = append(fields, "signal", outcome.Signal)
	}
	if outcome.Exception != nil {
		fields = append(fields, "exception", fmt.Sprintf("%.128s", outcome.Exception.Name))
	}
	if result.Reason != "" {
		fields = append(fields, "reason", fmt.Sprintf("%.512s", result.Reason))
	}
	return fields
}

// Write logs the record. Whoever stored the result calls it, so there is one.
func (a Audit) Write(log hclog.Logger, result schema.Result) {
	if !log.IsInfo() {
		return
	}
	fields := []any{
		"id", result.ID, "tenant", a.Tenant, "code_sha256", a.CodeSHA256, "tier", string(result.Tier),
		"status", string(result.Status), "attempt", result.Attempt, "trace_id", result.TraceID,
	}
	for _, optional := range [][2]string{{"worker", result.Worker}, {"image", a.Image}, {"image_digest", result.ImageDigest}, {"session", a.Session}, {"snapshot", a.Snapshot}} {
		if optional[1] != "" {
			fields = append(fields, optional[0], optional[1])
		}
	}
	if result.Status != schema.StatusOK {
		fields = append(fields, failure(result)...)
	}
	if a.User == schema.Root {
		fields = append(fields, "user", string(a.User))
	}
	if a.Network != "" {
		fields = append(fields, "network", a.Network,
			"contacted", append([]string{}, a.Contacted...), "refused", append([]string{}, a.Refused...))
	}
	log.Info("execution", fields...)
}
