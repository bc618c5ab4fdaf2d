// Package criu keeps the memory of a sandbox on the host's kernel, by running CRIU on
// its whole tree of processes, the agent included.
//
// CRIU saves no user namespace within another, so such a sandbox has just one: see
// pid1.SharedIDs. It runs in the sandbox's network namespace, where it tolerates a
// kernel that cannot list every kind of socket, and restores into a new one.
package criu

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sandfleet/sandfleet/worker/internal/proc"
	"github.com/sandfleet/sandfleet/worker/internal/sandbox"
	"github.com/sandfleet/sandfleet/worker/internal/thread"
)

const logFile, pidFile = "log", "pid"

// Tool is a CRIU that works on this host.
type Tool struct {
	path     string
	findings []byte
	// Offer names what its images are tied to.
	Offer string
	// Old is set before 4.2, which cannot handle internet sockets on recent kernels.
	Old bool
}

// Find looks for CRIU on PATH and has it check the kernel, once. Its error says what to do.
var Find = sync.OnceValues(func() (*Tool, error) {
	if os.Geteuid() != 0 {
		return nil, errors.New("keeping memory needs a worker that is root")
	}
	path, err := exec.LookPath("criu")
	if err != nil {
		return nil, errors.New("keeping memory needs criu on PATH; install CRIU 4.2")
	}
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	t := &Tool{path: path}
	if err := thread.Run(func() error { return t.check(ctx) }); err != nil {
		return nil, fmt.Errorf("%s cannot keep memory on this kernel (%w); install CRIU 4.2", path, err)
	}
	version, err := exec.CommandContext(ctx, path, "--version").Output()
	var host unix.Utsname
	if err := cmp.Or(err, unix.Uname(&host)); err != nil {
		return nil, err
	}
	first, _, _ := strings.Cut(string(version), "\n")
	release := make([]int, 2)
	_, _ = fmt.Sscanf(first, "Version: %d.%d", &release[0], &release[1])
	t.Offer = fmt.Sprintln(stateFormat, first, unix.ByteSliceToString(host.Release[:]), proc.CPU())
	t.Old = slices.Compare(release, []int{4, 2}) < 0
	return t, nil
})

func (t *Tool) check(ctx context.Context) error {
	if err := ownMounts(0); err != nil {
		return err
	}
	if err := t.lendFindings(); err != nil {
		return err
	}
	if said, err := exec.CommandContext(ctx, t.path, "check", "--no-default-config").CombinedOutput(); err != nil {
		return errors.New(complaint(said, err))
	}
	t.findings, _ = os.ReadFile(findingsFile) // without them CRIU probes again
	return nil
}

// Warnings says what a CRIU that works here may still be unable to do.
func Warnings() []string {
	if tool, err := Find(); err == nil && tool.Old {
		return []string{tool.path + " is older than CRIU 4.2: a session that has a network or a listening server may keep its files only"}
	}
	return nil
}

// args returns the command line of an action on the images in dir. TCP connections
// are left out, since their other ends are mostly the proxy's and cannot come along.
func (t *Tool) args(action, dir string, more ...string) []string {
	return append([]string{
		t.path, action, "--no-default-config", "--images-dir", dir, "--log-file", logFile, "-v1",
		"--manage-cgroups=ignore", "--tcp-close", "--file-locks",
	}, more...)
}

// failure explains why CRIU gave up.
func failure(ctx context.Context, what, dir string, err error) error {
	log, _ := os.ReadFile(filepath.Join(dir, logFile))
	if exit, refused := errors.AsType[*exec.ExitError](err); !refused || !exit.Exited() || ctx.Err() != nil || bytes.Contains(log, []byte("killed by signal 9")) {
		return cmp.Or(ctx.Err(), fmt.Errorf("CRIU did not %s: %s", what, complaint(log, err)))
	}
	if bytes.Contains(log, []byte("No space left on device")) {
		return fmt.Errorf("CRIU cannot %s: no space is left under %s", what, filepath.Dir(dir))
	}
	return sandbox.Refusal(fmt.Sprintf("CRIU cannot %s: %s", what, complaint(log, err)))
}

var (
	errorLine = regexp.MustCompile(`Error \([^)]*\): (.*)`)
	noise     = regexp.MustCompile(`^rlimit: |^cg: | FAILED\.$`)
)

// complaint returns the last few errors in a log. Earlier ones are often of no consequence.
func complaint(log []byte, err error) string {
	var lines []string
	for _, match := range errorLine.FindAllSubmatch(log, -1) {
		if !noise.Match(match[1]) {
			lines = append(lines, fmt.Sprintf("%.200s", bytes.ToValidUTF8(match[1], nil)))
		}
	}
	return cmp.Or(strings.Join(lines[max(len(lines)-4, 0):], "; "), err.Error())
}
