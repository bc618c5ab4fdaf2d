package container

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	goruntime "runtime"
	"strings"

	"github.com/sandfleet/sandfleet/worker/internal/criu"
	"github.com/sandfleet/sandfleet/worker/internal/disk"
	"github.com/sandfleet/sandfleet/worker/internal/sandbox"
)

const installFix = "run `make containerd` in Sandfleet's source folder and put its .tools/bin on PATH, or install containerd 1.7 or later and a current runc"

// lack is something that the host is missing.
type lack struct{ reason, fix string }

func (l lack) Error() string { return l.reason + ": " + l.fix }

// host is what the tier will use.
type host struct {
	runtime runtime
	// containerd is the program to start. It is empty with a shared daemon.
	containerd string
	warnings   []string
}

// Probe says whether Open would find what it needs. It starts no container.
func Probe(ctx context.Context, options Options) sandbox.Probe {
	found, err := inspect(options)
	daemon := "a private " + found.containerd
	if err == nil && options.Socket != "" {
		daemon, err = describeDaemon(ctx, options.Socket)
	}
	if err != nil {
		missing, _ := errors.AsType[lack](err)
		return sandbox.Probe{Reason: missing.reason, Fix: missing.fix}
	}
	if _, err := found.runtime.memory(); err != nil {
		found.warnings = append(found.warnings, sandbox.FilesOnly(err))
	} else if found.runtime.kind == runc {
		found.warnings = append(found.warnings, criu.Warnings()...)
	}
	return sandbox.Probe{Usable: true, Reason: found.runtime.description + " under " + daemon, Warnings: append(found.warnings, disk.Warnings()...)}
}

func describeDaemon(ctx context.Context, socket string) (string, error) {
	c, err := connect(ctx, socket)
	if err != nil {
		return "", lack{err.Error(), "start it, or give no socket and the worker starts its own"}
	}
	return "containerd at " + socket, c.Close()
}

// inspect fails with a lack.
func inspect(options Options) (found host, err error) {
	if os.Geteuid() != 0 {
		return found, lack{"the container tier needs root, to mount disks and set limits", "run the worker as root, or use the process tier"}
	}
	if options.Socket == "" {
		if found.containerd, err = findProgram("containerd"); err != nil {
			return found, err
		}
	} else if info, err := os.Stat(options.Socket); err != nil || info.Mode().Type() != os.ModeSocket {
		return found, lack{options.Socket + " is not a socket", "give the path of containerd's, or none and the worker starts its own"}
	}
	found.runtime, found.warnings, err = chooseRuntime(options)
	if err == nil && options.Socket == "" {
		_, err = findProgram(found.runtime.shimProgram())
	}
	return found, err
}

// findProgram prefers the pinned build that `make tools` installs to PATH's.
func findProgram(name string) (string, error) {
	for _, candidate := range []string{filepath.Join(pinnedDir(), name), name} {
		if path, err := exec.LookPath(candidate); err == nil {
			return filepath.Abs(path)
		}
	}
	return "", lack{fmt.Sprintf("%s is not on PATH", name), installFix}
}

// pinnedDir is .tools/bin in the source folder that this binary came from, or
// empty. The working folder is never searched, since what is found runs as root.
func pinnedDir() string {
	binary, _ := os.Executable()
	_, source, _, _ := goruntime.Caller(0)
	switch {
	case strings.Contains(binary, "/go-build") && filepath.IsAbs(source): // go run, go test
		return filepath.Join(source, "../../../../../.tools/bin")
	case strings.HasSuffix(binary, "/bin/sandfleet"):
		return filepath.Join(binary, "../../.tools/bin")
	}
	return ""
}
