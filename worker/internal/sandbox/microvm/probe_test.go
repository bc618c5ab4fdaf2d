package microvm

import (
	"strings"
	"testing"
)

func TestProbeNamesWhatIsMissing(t *testing.T) {
	t.Setenv("PATH", t.TempDir())
	for vmm, fix := range map[string]string{"": "1.16.1", QEMU: "qemu-system-x86", "xen": "--vmm firecracker"} {
		if probe := Probe(t.Context(), Options{VMM: vmm}); probe.Usable || probe.Reason == "" || !strings.Contains(probe.Fix, fix) {
			t.Errorf("--vmm %q: got %+v, want a fix with %q", vmm, probe, fix)
		}
	}
}

func TestFirecrackerVersions(t *testing.T) {
	for version, want := range map[string]bool{
		"Firecracker v1.16.1": true, "Firecracker v1.17.0-dev": true, "Firecracker v2.0.0": true,
		"Firecracker v1.16.0": false, "Firecracker v1.9.9": false, "something else": false,
	} {
		if supported(version) != want {
			t.Errorf("%s: want supported to be %t", version, want)
		}
	}
}
