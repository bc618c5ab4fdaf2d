package guestos

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
)

// tool runs a program of the host's.
type tool struct {
	// Package is what to install if the program is missing.
	Package string
	Dir     string
	Env     []string
}

func (t tool) run(ctx context.Context, argv ...string) (string, error) {
	path, err := exec.LookPath(argv[0])
	if err != nil {
		// An ordinary user's PATH leaves this folder out.
		path, err = exec.LookPath("/sbin/" + argv[0])
	}
	if err != nil {
		return "", fmt.Errorf("%s is missing: install the %s package", argv[0], t.Package)
	}
	cmd := exec.CommandContext(ctx, path, argv[1:]...)
	cmd.Dir, cmd.Env = t.Dir, append(append(os.Environ(), "LC_ALL=C"), t.Env...)
	output, err := cmd.CombinedOutput()
	if err != nil {
		return "", fmt.Errorf("%s: %w: %s", argv[0], err, bytes.TrimSpace(output))
	}
	return string(output), nil
}
