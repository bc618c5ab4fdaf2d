package container

import (
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/containerd/containerd/api/types/runc/options"
	"github.com/containerd/containerd/v2/core/containers"
	"github.com/containerd/typeurl/v2"
)

const (
	runcShim   = "io.containerd.runc.v2"
	gVisorShim = "io.containerd.runsc.v1"
	// runscFlags give a sandbox its loopback and its seccomp filter, and send its writes to our disk.
	runscFlags = "--network=none --oci-seccomp --overlay2=none --file-access-mounts=exclusive"
)

// runtimeKind is all that the driver needs to tell runtimes apart.
type runtimeKind int

const (
	runc runtimeKind = iota
	// gVisor runs under runc's shim, so that runsc is all that must be installed.
	gVisor
	// virtualMachine is Kata, and any shim that the driver does not know.
	virtualMachine
)

var (
	shortNames = map[string]string{
		"": runcShim, "runc": runcShim,
		"gvisor": gVisorShim, "runsc": gVisorShim,
		"kata": "io.containerd.kata.v2",
	}
	shimPattern = regexp.MustCompile(`^(?:[\w-]+\.)+([\w-]+)\.(v\d+)$`)
	runcVersion = regexp.MustCompile(`^runc version ((\d+)\.(\d+)\.(\d+)([-~]rc)?\S*)`)
)

// runtime is what containerd hands a container to.
type runtime struct {
	shim, isolation, description string
	kind                         runtimeKind
	// program is the path of runc or runsc, and empty for any other runtime.
	program string
}

func chooseRuntime(o Options) (r runtime, warnings []string, err error) {
	r.shim = cmp.Or(shortNames[o.Runtime], o.Runtime)
	match := shimPattern.FindStringSubmatch(r.shim)
	if match == nil {
		return r, nil, lack{fmt.Sprintf("%q is not a container runtime", o.Runtime), "choose runc, gvisor, kata, or a shim's name such as io.containerd.kata-fc.v2"}
	}
	r.isolation, r.description = match[1], r.shim
	if r.shim == gVisorShim {
		r.kind, r.shim, r.description = gVisor, runcShim, "gVisor"
		if r.program, err = findProgram("runsc"); err != nil {
			err = lack{"runsc is not on PATH", "install gVisor's release, or Debian 13's runsc package"}
		}
		return r, nil, err
	}
	if r.isolation != "runc" {
		r.kind = virtualMachine
		return r, nil, nil
	}
	// The shim is told this path, so the runc that is checked is the one that runs.
	if r.program, err = findProgram("runc"); err != nil {
		return r, nil, err
	}
	version, warnings, err := checkRunc(r.program, o.AllowOldRunc)
	r.description = "runc " + version
	return r, warnings, err
}

func checkRunc(path string, allowOld bool) (version string, warnings []string, err error) {
	banner, _ := exec.Command(path, "--version").Output()
	version, fixed := judgeRunc(string(banner))
	if fixed {
		return version, nil, nil
	}
	reason := fmt.Sprintf("%s is version %s, and container escapes are fixed only from 1.3.6, 1.4.3 and 1.5.0", path, version)
	if allowOld {
		return version, []string{reason}, nil
	}
	return version, nil, lack{reason, "upgrade it (`make containerd` builds one), or pass --allow-old-runc if your distribution backports " +
		"the fixes for CVE-2025-31133, CVE-2025-52565, CVE-2025-52881 and CVE-2026-41579"}
}

// judgeRunc reads the output of runc --version.
func judgeRunc(banner string) (version string, fixed bool) {
	match := runcVersion.FindStringSubmatch(banner)
	if match == nil {
		return "unknown", false
	}
	numbers := make([]int, 4)
	for i := range 3 {
		numbers[i], _ = strconv.Atoi(match[2+i])
	}
	if match[5] != "" {
		numbers[3] = -1 // a candidate comes before its release
	}
	first := []int{1, 5, 0, 0}
	for _, backport := range [][]int{{1, 3, 6, 0}, {1, 4, 3, 0}} {
		if slices.Equal(numbers[:2], backport[:2]) {
			first = backport
		}
	}
	return match[1], slices.Compare(numbers, first) >= 0
}

func (r runtime) shimProgram() string {
	return shimPattern.ReplaceAllString(r.shim, "containerd-shim-$1-$2")
}

// install puts runsc's flags in a script in dir, since the shim can pass none.
func (r *runtime) install(dir string) error {
	if r.kind != gVisor {
		return nil
	}
	script := fmt.Sprintf("#!/bin/sh\nexec '%s' %s \"$@\"\n", strings.ReplaceAll(r.program, "'", `'\''`), runscFlags)
	r.program = filepath.Join(dir, "runsc")
	return os.WriteFile(r.program, []byte(script), 0o700)
}

// options have runc or runsc keep its records in the run folder.
func (r runtime) options(run *runFolder) *options.Options {
	return &options.Options{BinaryName: r.program, Root: run.path(r.isolation)}
}

func (r runtime) info(run *runFolder) (info containers.RuntimeInfo, err error) {
	info.Name = r.shim
	if r.program != "" {
		info.Options, err = typeurl.MarshalAny(r.options(run))
	}
	return info, err
}
