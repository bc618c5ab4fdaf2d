// Package version names the running release.
package version

import "runtime/debug"

// stamp is set by the linker in release builds.
var stamp string

// String returns the release's version, or "dev" if the build records none.
func String() string {
	if stamp != "" {
		return stamp
	}
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" && info.Main.Version != "(devel)" {
		return info.Main.Version
	}
	return "dev"
}
