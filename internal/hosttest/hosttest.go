// Package hosttest gives tests the real programs that they need from the host.
package hosttest

import (
	"bufio"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"testing"
)

// Need skips the test if err says that the host lacks something. In CI, where
// nothing may be skipped, it fails the test.
func Need(t testing.TB, err error) {
	t.Helper()
	if err == nil {
		return
	}
	if os.Getenv("CI") != "" {
		t.Fatalf("the host lacks something (see `make tools`): %v", err)
	}
	t.Skipf("the host lacks something (see `make tools`): %v", err)
}

var listening = regexp.MustCompile(`listening on (127\.0\.0\.1:\d+)`)

// Registry runs an empty container registry on loopback until the test ends,
// and returns its address.
func Registry(t testing.TB) string {
	t.Helper()
	program, err := exec.LookPath("docker-registry")
	Need(t, err)
	dir := t.TempDir()
	config := filepath.Join(dir, "config.yml")
	text := "version: 0.1\nhttp: {addr: '127.0.0.1:0'}\nstorage: {filesystem: {rootdirectory: '" + dir + "'}}\n"
	if err := os.WriteFile(config, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	cmd := exec.CommandContext(t.Context(), program, "serve", config)
	log, err := cmd.StderrPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = cmd.Wait() })
	for lines := bufio.NewScanner(log); lines.Scan(); {
		if match := listening.FindStringSubmatch(lines.Text()); match != nil {
			go func() { _, _ = io.Copy(io.Discard, log) }()
			return match[1]
		}
	}
	t.Fatal("the registry ended before it listened")
	return ""
}

// Long skips a slow test under -short, which is how `make test` runs.
func Long(t testing.TB) {
	t.Helper()
	if testing.Short() {
		t.Skip("`make test-long` runs this")
	}
}
