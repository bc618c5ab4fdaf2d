// Package selfexe runs this very binary in another role, or in another root.
//
// Release builds are static. `go run` and `go install` link against the host's
// C library where a compiler is present, so its loader then travels along.
package selfexe

import (
	"debug/elf"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"sync"
)

// RoleVariable is the environment variable that picks a registered role.
const RoleVariable = "SANDFLEET_ROLE"

const (
	binaryName = "sandfleet"
	loaderName = "ld.so"
	running    = "/proc/self/exe"
)

// Register runs main and exits if the binary was started in that role. Call it
// from init, so that the role also works in tests and in embedding programs.
func Register(role string, main func() error) {
	if os.Getenv(RoleVariable) != role {
		return
	}
	if err := main(); err != nil {
		fmt.Fprintf(os.Stderr, "sandfleet %s: %v\n", role, err)
		os.Exit(1)
	}
	os.Exit(0)
}

// Files maps the name of each file that Command needs to a path at which this process can read it.
// The binary's stays good through an upgrade. For the libraries' to do so, use Keep.
func Files() (map[string]string, error) {
	files := map[string]string{binaryName: running}
	if loader() == "" {
		return files, nil
	}
	files[loaderName] = loader()
	maps, err := os.ReadFile("/proc/self/maps")
	if err != nil {
		return nil, err
	}
	for line := range strings.Lines(string(maps)) {
		if at := strings.IndexByte(line, '/'); at >= 0 && strings.Contains(filepath.Base(line), ".so") {
			path := strings.TrimSpace(line[at:])
			if name := soname(path); name != "" {
				files[name] = path
			}
		}
	}
	return files, nil
}

// Static reports whether the binary needs no C library.
func Static() bool { return loader() == "" && loaderDir() == "" }

// Command returns the arguments that run the binary once its Files are in dir.
func Command(dir string) []string {
	if Static() {
		return []string{filepath.Join(dir, binaryName)}
	}
	return throughLoader(dir)
}

// Again returns the arguments that run the binary in the present root.
func Again() []string {
	if dir := loaderDir(); dir != "" {
		return throughLoader(dir)
	}
	return []string{running}
}

// loaderDir is empty unless this process was started through a loader, which then passes for a static binary.
func loaderDir() string {
	if path, _ := os.Readlink(running); filepath.Base(path) == loaderName {
		return filepath.Dir(path)
	}
	return ""
}

func throughLoader(dir string) []string {
	return []string{filepath.Join(dir, loaderName), "--library-path", dir, filepath.Join(dir, binaryName)}
}

// loader returns the path of the dynamic loader, or "" for a static binary.
var loader = sync.OnceValue(func() string {
	file, err := elf.Open(running)
	if err != nil {
		return ""
	}
	defer file.Close()
	for _, segment := range file.Progs {
		if segment.Type == elf.PT_INTERP {
			name, _ := io.ReadAll(segment.Open())
			path, _ := filepath.EvalSymlinks(strings.TrimRight(string(name), "\x00"))
			return path
		}
	}
	return ""
})

func soname(path string) string {
	file, err := elf.Open(path)
	if err != nil {
		return ""
	}
	defer file.Close()
	if names, _ := file.DynString(elf.DT_SONAME); len(names) > 0 {
		return names[0]
	}
	return ""
}
