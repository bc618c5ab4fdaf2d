package microvm

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/sandfleet/sandfleet/internal/snapshot"
	"github.com/sandfleet/sandfleet/worker/internal/disk"
	"github.com/sandfleet/sandfleet/worker/internal/sandbox"
)

// The files of a snapshot.
const (
	stateFile  = "state"
	memoryFile = "memory"
)

// placeholderBytes is more than any disk.
const placeholderBytes = 2 * disk.LargestMB << 20

// mostStateBytes is many times the state of the largest VM.
const mostStateBytes = 16 << 20

// readState reads a file that a VMM wrote.
func readState(file *os.File) ([]byte, error) {
	info, err := file.Stat()
	if err != nil {
		return nil, err
	}
	if !info.Mode().IsRegular() || info.Size() == 0 || info.Size() > mostStateBytes {
		return nil, fmt.Errorf("the VMM's state is not a file of 1 to %d bytes", mostStateBytes)
	}
	state := make([]byte, info.Size())
	_, err = file.ReadAt(state, 0)
	return state, err
}

// vmm is a virtual machine monitor that was found on this host.
type vmm interface {
	traits() traits
	// keep makes launch run the programs as they are now, until close. It may copy them to dir.
	keep(dir string) error
	close() error
	// launch starts a process for the machine, which waits for boot or restore.
	launch(m machine) (vm, error)
}

type traits struct {
	name, version string
	// vsock is true if the guest is reached over vsock.
	vsock bool
	// emulated is true if the guest's CPU is software.
	emulated bool
}

// vm is one VMM process. Killing it ends any call that waits.
type vm interface {
	child() *process
	boot(ctx context.Context) error
	// save writes the snapshot of a guest that was booted. The guest does not run again.
	save(ctx context.Context) error
	restore(ctx context.Context) error
	// pause stops a restored guest, with no write to its disk under way, and returns
	// the state of its CPUs and devices. Call resume afterwards, even if it fails.
	pause(ctx context.Context) (state []byte, err error)
	// resume may end every connection.
	resume(ctx context.Context) error
	// dial makes a new connection to init.
	dial(ctx context.Context) (io.ReadWriteCloser, error)
	// close kills the process and frees everything.
	close() error
}

// machine is what a VMM runs.
type machine struct {
	size sandbox.Size
	// dir is a folder that the VMM may mount over, in a namespace of its own.
	dir string
	// image is the first drive, read-only. Without one there are no drives.
	image string
	// disk is the second, for a sandbox that has one. Any other VM has a blank in its
	// place, of placeholderBytes, so that a guest believes any later disk to fit.
	disk string
	// diskInMemoryMB is the size of that disk if it is on a tmpfs, whose pages count against the VMM for good.
	diskInMemoryMB int64
	// kernel and initramfs are empty for a restore.
	kernel, initramfs string
	// state and memory are the files to restore from or save to, if either is wanted.
	state, memory string
	// used is set if those files hold a sandbox that was paused, and not a fresh guest.
	used bool
	// parts has the rest of such a sandbox's snapshot.
	parts snapshot.Source
}

// in returns the machine with the files of a snapshot's folder.
func (m machine) in(dir string) machine {
	m.state, m.memory = filepath.Join(dir, stateFile), filepath.Join(dir, memoryFile)
	return m
}

func (m machine) restores() bool { return m.kernel == "" }
func (m machine) saves() bool    { return !m.restores() && m.memory != "" }

// unusable says why a VMM cannot work here and what to do about it.
type unusable struct{ reason, fix string }

func (u unusable) Error() string { return u.reason + ": " + u.fix }

func findVMM(ctx context.Context, options Options) (vmm, error) {
	switch options.VMM {
	case Firecracker, "":
		return findFirecracker(ctx)
	case QEMU:
		return findQEMU(ctx)
	}
	return nil, unusable{fmt.Sprintf("there is no VMM named %q", options.VMM), "use --vmm firecracker or --vmm qemu"}
}

// findProgram returns a program's path and the first line of its --version.
func findProgram(ctx context.Context, name, fix string) (path, version string, err error) {
	if path, err = exec.LookPath(name); err != nil {
		return "", "", unusable{name + " is not on PATH", fix}
	}
	output, err := exec.CommandContext(ctx, path, "--version").Output()
	if err != nil {
		return "", "", unusable{fmt.Sprintf("%s --version failed (%v)", path, err), fix}
	}
	version, _, _ = strings.Cut(string(output), "\n")
	return path, version, nil
}

// deadline allows a step the time that it may take on real hardware, or far more
// on an emulated CPU. failure says what it means when the time runs out.
func (t traits) deadline(ctx context.Context, allowed time.Duration, failure string) (context.Context, context.CancelFunc) {
	allowed = t.stretch(allowed)
	return context.WithTimeoutCause(ctx, allowed, fmt.Errorf("%s within %v", failure, allowed))
}

func (t traits) stretch(allowed time.Duration) time.Duration {
	if t.emulated {
		return 20 * allowed
	}
	return allowed
}

// hostCPU returns the lines of /proc/cpuinfo that say what the first CPU is and can do, but for those named.
func hostCPU(but ...string) string {
	info, _ := os.ReadFile("/proc/cpuinfo") // without it, the other parts of a key remain
	first, _, _ := strings.Cut(string(info), "\n\n")
	var kept strings.Builder
	for line := range strings.Lines(first) {
		field, _, _ := strings.Cut(line, ":")
		if field = strings.TrimSpace(field); slices.Contains(but, field) {
			continue
		}
		switch field {
		case "vendor_id", "cpu family", "model", "model name", "stepping", "microcode", "flags",
			"Features", "CPU implementer", "CPU variant", "CPU part", "CPU revision":
			kept.WriteString(line)
		}
	}
	return kept.String()
}
