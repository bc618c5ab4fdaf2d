package language

import (
	"crypto/sha256"
	"fmt"
	"maps"

	"github.com/sandfleet/sandfleet/schema"
)

// WarmRoot holds, in an image or a sandbox, a folder for each warm-up.
const WarmRoot = "/var/cache/sandfleet"

// Warmer returns the language whose warm-up serves this one.
func (d Definition) Warmer() Definition {
	if d.Like != "" {
		return Builtin()[d.Like]
	}
	return d
}

// WarmName names the folder of a warm-up, or is empty if the language has none. The name
// follows the script, so a later release ignores a folder that it would have made otherwise.
func (d Definition) WarmName() string {
	if d = d.Warmer(); d.Warm == "" {
		return ""
	}
	return fmt.Sprintf("%s-%.4x", d.Name, sha256.Sum256(fmt.Appendf(nil, "%q %q", d.Warm, d.Files)))
}

// WarmCommand returns what fills the empty folder warm. It starts in kit, which has the language's Files.
func (d Definition) WarmCommand(tool, warm, kit string) Command {
	limits := schema.Limits{CPUs: 4}.Or(schema.DefaultCompileLimits())
	return d.Warmer().script(`umask 022; cd "$KIT"; `+d.Warmer().Warm, Site{Tool: tool, Warm: warm, Kit: kit, Limits: limits})
}

// Kit returns the files that the language's scripts find in $KIT.
func (d Definition) Kit() map[string]string {
	kit := map[string]string{}
	maps.Copy(kit, d.Warmer().Files)
	maps.Copy(kit, d.Files)
	return kit
}
