package worker

import (
	"context"

	"github.com/sandfleet/sandfleet/schema"
	"github.com/sandfleet/sandfleet/worker/internal/tiers"
)

// SandboxOptions holds the operator's settings for each tier. The zero value has the defaults.
type SandboxOptions = tiers.Options

// Diagnosis says whether a tier can work on this host.
type Diagnosis struct {
	Tier   schema.Tier `json:"tier"`
	Usable bool        `json:"usable"`
	// Reason says what was found, and Fix what to do if that is not enough.
	Reason string `json:"reason"`
	Fix    string `json:"fix,omitempty"`
	// Warnings name each protection that the host withholds.
	Warnings []string `json:"warnings,omitempty"`
}

// Diagnose tries a tier, which must be one of schema.Tiers.
func Diagnose(ctx context.Context, tier schema.Tier, options SandboxOptions) Diagnosis {
	probe := tiers.Probe(ctx, options, tier)
	return Diagnosis{tier, probe.Usable, probe.Reason, probe.Fix, probe.Warnings}
}
