package vminit

import (
	"strings"
	"testing"
)

// Firecracker puts its own arguments before " -- ", and otherwise at the very end.
func TestWhatIsAddedToTheArgumentsReachesTheKernel(t *testing.T) {
	if args := Args(); strings.HasSuffix(strings.TrimSpace(args), "--") {
		t.Errorf("%q would send it to init", args)
	}
}
