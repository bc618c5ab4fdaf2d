package guestos

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
)

const (
	keyring = "/usr/share/keyrings/debian-archive-keyring.gpg"
	// kernelPackage always depends on the newest build of its series.
	kernelPackage = "linux-image-6.12-cloud-" + runtime.GOARCH
	kernelSuite   = "bookworm-security"
)

var kernelDependency = regexp.MustCompile(`Depends: (linux-image-\S+)`)

// downloadKernel fetches the newest kernel package into work and returns its
// path. apt checks Debian's signature, with sources and state of its own so
// that it needs no root and works on Ubuntu too.
func downloadKernel(ctx context.Context, work string) (string, error) {
	if _, err := os.Stat(keyring); err != nil {
		return "", fmt.Errorf("install the debian-archive-keyring package: %w", err)
	}
	mirror := cmp.Or(os.Getenv("SANDFLEET_DEBIAN_SECURITY_MIRROR"), "http://deb.debian.org/debian-security")
	sources := filepath.Join(work, "sources.list")
	line := fmt.Sprintf("deb [signed-by=%s] %s %s main\n", keyring, mirror, kernelSuite)
	if err := os.WriteFile(sources, []byte(line), 0o644); err != nil {
		return "", err
	}
	// The host's own settings may hold hooks that change the host, and they
	// are read before any option. Only APT_CONFIG comes earlier.
	config := filepath.Join(work, "apt.conf")
	if err := os.WriteFile(config, fmt.Appendf(nil, aptConfig, work, runtime.GOARCH), 0o644); err != nil {
		return "", err
	}
	apt := func(argv ...string) (string, error) {
		return tool{Package: "apt", Dir: work, Env: []string{"APT_CONFIG=" + config}}.run(ctx, argv...)
	}
	if _, err := apt("apt-get", "update", "--error-on=any"); err != nil {
		return "", err
	}
	depends, err := apt("apt-cache", "depends", kernelPackage)
	if err != nil {
		return "", err
	}
	newest := kernelDependency.FindStringSubmatch(depends)
	if newest == nil {
		return "", fmt.Errorf("%s offers no kernel through %s", mirror, kernelPackage)
	}
	if _, err := apt("apt-get", "download", newest[1]); err != nil {
		return "", err
	}
	return onlyMatch(work, "*.deb")
}

const aptConfig = `Dir::Etc "%[1]s";
Dir::State "%[1]s";
Dir::State::status "/dev/null";
Dir::Cache "%[1]s";
APT::Architecture "%[2]s";
APT::Architectures "%[2]s";
APT::Sandbox::User "root";
Acquire::Languages "none";
Acquire::Retries "3";
`
