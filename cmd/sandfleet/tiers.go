package main

import (
	"fmt"
	"slices"

	"github.com/sandfleet/sandfleet/schema"
)

// parseTiers returns each named tier once, weakest first.
func parseTiers(names []string) ([]schema.Tier, error) {
	for _, name := range names {
		if !slices.Contains(schema.Tiers(), schema.Tier(name)) {
			return nil, fmt.Errorf("there is no tier %q; choose from %v", name, schema.Tiers())
		}
	}
	if len(names) == 0 {
		return nil, fmt.Errorf("name at least one tier of %v", schema.Tiers())
	}
	return slices.DeleteFunc(schema.Tiers(), func(tier schema.Tier) bool { return !slices.Contains(names, string(tier)) }), nil
}
