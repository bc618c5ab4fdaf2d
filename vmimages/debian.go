package vmimages

import (
	"context"
	_ "embed"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
)

// MirrorEnv names the environment variable that replaces Debian's own mirrors
// in a build. It holds a URL, or apt's "deb" lines.
const MirrorEnv = "SANDFLEET_DEBIAN_MIRROR"

const debianKeyring = "/usr/share/keyrings/debian-archive-keyring.gpg"

// debianSuites gives the code name of each release of Debian.
var debianSuites = map[int]string{12: "bookworm", 13: "trixie"}

//go:embed debian_finish.sh
var finishScript string

//go:embed debian_caches.sh
var cachesScript string

// dpkgOptions leave out manuals, translations and test suites, but no licence.
var dpkgOptions = []string{
	"force-unsafe-io", "force-confdef", "force-confold",
	"path-exclude=/usr/share/doc/*",
	"path-include=/usr/share/doc/*/copyright",
	"path-exclude=/usr/share/info/*",
	"path-exclude=/usr/share/lintian/*",
	"path-exclude=/usr/share/locale/*",
	"path-exclude=/usr/share/man/*",
	"path-include=/usr/share/man/man[1-9]",
	// A sandbox is thrown away, so there is no system for pip to break.
	"path-exclude=/usr/lib/python3*/EXTERNALLY-MANAGED",
	"path-exclude=/usr/lib/python3/dist-packages/matplotlib/tests/*",
	"path-exclude=/usr/lib/python3/dist-packages/pandas/tests/*",
	"path-exclude=/usr/lib/python3/dist-packages/scipy/*/tests/*",
}

// debianSystem is a minimal Debian with some packages added.
type debianSystem struct {
	Release  int
	Packages []string
	// Omit lists dependencies that are declared installed instead of fetched.
	Omit []string
}

// fingerprint covers all that goes into the system but the mirror's contents.
func (d debianSystem) fingerprint() string {
	return fingerprint(d, dpkgOptions, finishScript, cachesScript)
}

// sources returns apt's "deb" lines for a build, or the URL of a mirror.
func (d debianSystem) sources() []string {
	const line = "deb [signed-by=" + debianKeyring + "] http://deb.debian.org/"
	if mirror := strings.TrimSpace(os.Getenv(MirrorEnv)); mirror != "" {
		return strings.Split(mirror, "\n")
	}
	suite := debianSuites[d.Release]
	return []string{line + "debian " + suite + " main", line + "debian-security " + suite + "-security main"}
}

func needDebianTools() error {
	if _, err := exec.LookPath("mmdebstrap"); err != nil || !exists(debianKeyring) {
		return fmt.Errorf("building from Debian's packages needs mmdebstrap and Debian's keys: " +
			"run `apt-get install mmdebstrap debian-archive-keyring uidmap`, or use `sandfleet image import`")
	}
	return nil
}

// bootstrap writes the system's files to the tar file at target.
func (s *Store) bootstrap(ctx context.Context, system debianSystem, target string) error {
	if err := needDebianTools(); err != nil {
		return err
	}
	suite := debianSuites[system.Release]
	args := []string{
		"--variant=essential", "--format=tar",
		"--include=" + strings.Join(system.Packages, ","),
		`--aptopt=Acquire::Retries "3"`,
		`--essential-hook=printf %s "$OMITTED" >> "$1/var/lib/dpkg/status" && cd "$1/var/lib/dpkg/info" && touch sandfleet-omitted.list sandfleet-omitted.md5sums`,
		// No package may start a service, in the build or in a sandbox.
		"--skip=chroot/policy-rc.d",
		`--essential-hook=printf '#!/bin/sh\nexit 101\n' > "$1/usr/sbin/policy-rc.d" && chmod 755 "$1/usr/sbin/policy-rc.d"`,
		// Packages would stumble over their own excluded files. The finish compiles all at once.
		`--essential-hook=ln -s /bin/true "$1/usr/sbin/py3compile"`,
		`--customize-hook=chroot "$1" env -i PATH=` + defaultPath + ` SUITE=` + suite + ` sh -c "$FINISH"`,
	}
	for _, option := range dpkgOptions {
		args = append(args, "--dpkgopt="+option)
	}
	args = append(append(args, suite, target), system.sources()...)

	s.sayf("Installing Debian packages: %s", strings.Join(system.Packages, " "))
	cmd := exec.CommandContext(ctx, "mmdebstrap", args...)
	cmd.Dir = filepath.Dir(target)
	cmd.Env = append(os.Environ(), "OMITTED="+system.omitted(), "FINISH="+finishScript+cachesScript)
	return runTool(cmd, "mmdebstrap")
}

// omitted returns dpkg's record of an empty package that stands in for Omit.
func (d debianSystem) omitted() string {
	provides := []string{"sandfleet"}
	for _, name := range d.Omit {
		if !slices.Contains(d.Packages, name) {
			provides = append(provides, name+" (= 99)")
		}
	}
	return "\nPackage: sandfleet-omitted\nStatus: install ok installed\nArchitecture: all\nVersion: 1\n" +
		"Maintainer: Sandfleet\nProvides: " + strings.Join(provides, ", ") + "\n" +
		"Description: dependencies that a sandbox has no use for\n"
}
