package container

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestRuncWithoutTheEscapeFixesIsKnown(t *testing.T) {
	for version, want := range map[string]bool{
		"1.1.5+ds1": false, "1.2.9": false, "1.3.5": false, "1.4.0": false, "1.4.2": false, "1.5.0-rc.2": false, "1.5.0~rc1": false, "unknown": false,
		"1.3.6": true, "1.3.6-0ubuntu1": true, "1.3.10": true, "1.4.3": true, "1.5.0": true, "1.6.0-rc.1": true, "2.0.0": true,
	} {
		if got, fixed := judgeRunc("runc version " + version + "\nspec: 1.3.0\n"); got != version || fixed != want {
			t.Errorf("%s was read as %s, fixed: %v", version, got, fixed)
		}
	}
}

func TestOldRuncIsRefusedUnlessAllowed(t *testing.T) {
	old := filepath.Join(t.TempDir(), "runc")
	if err := os.WriteFile(old, []byte("#!/bin/sh\necho runc version 1.1.5+ds1\n"), 0o755); err != nil {
		t.Fatal(err)
	}
	_, _, err := checkRunc(old, false)
	if missing, _ := errors.AsType[lack](err); !strings.Contains(missing.reason, "1.1.5") || !strings.Contains(missing.fix, "--allow-old-runc") {
		t.Errorf("got %v", err)
	}
	if _, warnings, err := checkRunc(old, true); err != nil || len(warnings) != 1 {
		t.Errorf("with the override, got warnings %q and error %v", warnings, err)
	}
}

func TestRuntimeNamesTheIsolation(t *testing.T) {
	for name, want := range map[string][2]string{
		"kata":                     {"kata", "containerd-shim-kata-v2"},
		"io.containerd.kata-fc.v2": {"kata-fc", "containerd-shim-kata-fc-v2"},
	} {
		if r, _, err := chooseRuntime(Options{Runtime: name}); err != nil || [2]string{r.isolation, r.shimProgram()} != want {
			t.Errorf("%s gave %+v, %v", name, r, err)
		}
	}
	if _, _, err := chooseRuntime(Options{Runtime: "docker"}); err == nil || !strings.Contains(err.Error(), "gvisor") {
		t.Errorf("an unknown runtime gave %v", err)
	}
}
