package docs

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/sandfleet/sandfleet/e2e/fleettest"
	"github.com/sandfleet/sandfleet/internal/hosttest"
	"github.com/sandfleet/sandfleet/internal/launch"
)

const (
	defaultAddress = "127.0.0.1:8642"
	endOfBlock     = "--- end of block ---"
)

var (
	shellBlock = regexp.MustCompile("(?ms)^(<!-- not run: [^\n]* -->\n)?```sh\n(.*?)^```")
	promise    = regexp.MustCompile(`  # prints (.*)`)
)

// The sh blocks of a page run in one shell, as typed but for the fleet's port.
// Each must print, in order, what its comments promise.
func TestCommandsWorkAsTyped(t *testing.T) {
	_, err := exec.LookPath("curl")
	hosttest.Need(t, err)
	shared := strings.TrimPrefix(fleettest.Dev(t).URL, "http://")
	for _, page := range []string{"../README.md", "install.md", "guides/coding-agents.md", "guides/operators.md", "api.md", "sessions.md", "clients.md"} {
		t.Run(filepath.Base(page), func(t *testing.T) {
			var blocks []string
			for _, match := range shellBlock.FindAllStringSubmatch(read(t, page), -1) {
				if match[1] == "" {
					blocks = append(blocks, match[2])
				}
			}
			if len(blocks) == 0 {
				t.Fatal("the page has no commands")
			}
			printed := strings.Split(runBlocks(t, blocks, shared), endOfBlock)
			for i, block := range blocks {
				rest, found := printed[i], false
				for _, match := range promise.FindAllStringSubmatch(block, -1) {
					if _, rest, found = strings.Cut(rest, match[1]); !found {
						t.Fatalf("this did not print %s:\n%s\nIt printed:\n%s", match[1], block, printed[i])
					}
				}
			}
		})
	}
}

// runBlocks returns all that they print. They call the fleet at address, unless they start their own.
func runBlocks(t *testing.T, blocks []string, address string) string {
	t.Helper()
	script := strings.Join(blocks, "echo '"+endOfBlock+"'\n")
	if strings.Contains(script, "sandfleet dev ") {
		ports, err := launch.FreePorts(1)
		if err != nil {
			t.Fatal(err)
		}
		address = fmt.Sprint("127.0.0.1:", ports[0])
		script = strings.ReplaceAll(script, "sandfleet dev ", "sandfleet dev --nats-listen= --listen="+address+" ")
	}
	dir := t.TempDir()
	if err := os.CopyFS(filepath.Join(dir, "docs/examples"), os.DirFS("examples")); err != nil {
		t.Fatal(err)
	}
	binary := fleettest.Binary(t)
	ctx, cancel := context.WithTimeout(t.Context(), 5*time.Minute)
	defer cancel()
	const preamble = `trap 'echo "failed: $BASH_COMMAND"' ERR; trap 'kill $(jobs -p) 2>/dev/null || true; wait' EXIT; set -eu` + "\n"
	cmd := exec.CommandContext(ctx, "bash", "-c", preamble+strings.ReplaceAll(script, defaultAddress, address))
	cmd.Dir, cmd.SysProcAttr = dir, &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	cmd.Env = []string{"PATH=" + filepath.Dir(binary) + ":" + os.Getenv("PATH"), "HOME=" + dir, "TMPDIR=" + dir, "SANDFLEET_URL=http://" + address}
	output, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%v:\n%s", err, output)
	}
	return string(output)
}
