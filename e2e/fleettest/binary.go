package fleettest

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/sandfleet/sandfleet/internal/launch"
)

// build links the binary into the checkout, where the Go tool leaves it alone
// while it is up to date. The lock keeps test packages from doing so at once.
var build = sync.OnceValues(func() (string, error) {
	if path := os.Getenv("SANDFLEET_BIN"); path != "" {
		return path, nil
	}
	module, err := exec.Command("go", "env", "GOMOD").Output()
	if err != nil {
		return "", fmt.Errorf("find the module: %w", err)
	}
	root := filepath.Dir(strings.TrimSpace(string(module)))
	lock, err := os.Open(root)
	if err != nil {
		return "", err
	}
	defer lock.Close()
	if err := syscall.Flock(int(lock.Fd()), syscall.LOCK_EX); err != nil {
		return "", err
	}
	path := filepath.Join(root, "bin", "test", "sandfleet")
	cmd := exec.Command("go", "build", "-o", path, "./cmd/sandfleet")
	cmd.Dir, cmd.Env = root, append(os.Environ(), "CGO_ENABLED=0")
	if output, err := cmd.CombinedOutput(); err != nil {
		return "", fmt.Errorf("build sandfleet: %w\n%s", err, output)
	}
	return path, nil
})

// Binary returns $SANDFLEET_BIN, or else the binary built from this checkout.
func Binary(t testing.TB) string {
	t.Helper()
	path, err := build()
	if err != nil {
		t.Fatal(err)
	}
	return path
}

// Release starts the parts of a fleet from one binary.
type Release struct{ binary func() (string, error) }

// Earlier returns the release whose binary $SANDFLEET_EARLIER_BIN names, and
// skips the test if there is none.
func Earlier(t testing.TB) Release {
	t.Helper()
	path := os.Getenv("SANDFLEET_EARLIER_BIN")
	if path == "" {
		t.Skip("set SANDFLEET_EARLIER_BIN to the binary of a release that reads only format 1")
	}
	return Release{func() (string, error) { return path, nil }}
}

// Run runs one of the release's commands to its end.
func (r Release) Run(t testing.TB, args ...string) {
	t.Helper()
	path, err := r.binary()
	if err == nil {
		err = launch.Run(exec.Command(path, args...))
	}
	if err != nil {
		t.Fatal(err)
	}
}

// Copy returns this checkout's release as a file of its own, which the test may replace.
func Copy(t testing.TB) (_ Release, path string) {
	t.Helper()
	path = filepath.Join(t.TempDir(), "sandfleet")
	// A file that this process wrote could still be open in a fork, and so not run.
	if err := launch.Run(exec.Command("cp", Binary(t), path)); err != nil {
		t.Fatal(err)
	}
	return Release{func() (string, error) { return path, nil }}, path
}
