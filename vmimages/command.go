package vmimages

import (
	"bytes"
	"cmp"
	"fmt"
	"os/exec"
	"strings"
	"syscall"
	"time"
)

// tailLines is how much of a failed tool's output goes into the error.
const tailLines = 15

// runTool runs a build tool quietly. If it fails, the error ends with its last words.
func runTool(cmd *exec.Cmd, tool string) error {
	_, err := toolOutput(cmd, tool)
	return err
}

// toolOutput is runTool that also returns what the tool wrote.
func toolOutput(cmd *exec.Cmd, tool string) (string, error) {
	var output bytes.Buffer
	cmd.Stdout, cmd.Stderr = &output, &output
	// An interrupt to the whole group lets the tool undo its mounts.
	cmd.SysProcAttr = cmp.Or(cmd.SysProcAttr, &syscall.SysProcAttr{})
	cmd.SysProcAttr.Setpgid = true
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGINT) }
	cmd.WaitDelay = 30 * time.Second
	if err := cmd.Run(); err != nil {
		lines := strings.Split(strings.TrimSpace(output.String()), "\n")
		return "", fmt.Errorf("%s: %w\n%s", tool, err, strings.Join(lines[max(0, len(lines)-tailLines):], "\n"))
	}
	return output.String(), nil
}
