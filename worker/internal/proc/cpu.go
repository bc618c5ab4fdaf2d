package proc

import (
	"os"
	"strings"
)

// CPU returns the lines of the host's /proc/cpuinfo that say what the first processor is and can do.
func CPU() string {
	info, _ := os.ReadFile("/proc/cpuinfo") // without it, the other parts of a key remain
	first, _, _ := strings.Cut(string(info), "\n\n")
	var kept strings.Builder
	for line := range strings.Lines(first) {
		field, _, _ := strings.Cut(line, ":")
		switch strings.TrimSpace(field) {
		case "vendor_id", "cpu family", "model", "model name", "stepping", "microcode", "flags",
			"Features", "CPU implementer", "CPU variant", "CPU part", "CPU revision":
			kept.WriteString(line)
		}
	}
	return kept.String()
}
