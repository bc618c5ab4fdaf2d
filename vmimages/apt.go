package vmimages

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
)

// aptInstall adds packages to c, which holds the files of system. The host's apt
// fetches them, so that a mirror and its keys work as they do for bootstrap.
func (s *Store) aptInstall(ctx context.Context, system debianSystem, c chroot, packages []string) error {
	s.sayf("Installing Debian packages: %s", strings.Join(packages, " "))
	apt, err := newHostApt(filepath.Join(c.tmp, "apt"), system)
	if err != nil {
		return err
	}
	if _, err := apt.get(ctx, os.DevNull, "update", "--error-on=any"); err != nil {
		return err
	}
	// What the system only pretends to have must be real if these packages need it.
	plan, err := apt.get(ctx, os.DevNull, append([]string{"install", "--simulate"}, packages...)...)
	if err != nil {
		return err
	}
	needed := slices.DeleteFunc(slices.Clone(system.Omit), func(name string) bool {
		return name == scipyCompiler || !strings.Contains(plan, "\nInst "+name+" ")
	})
	status := filepath.Join(c.Dir, "var/lib/dpkg/status")
	if _, err := apt.get(ctx, status, slices.Concat([]string{"install", "--download-only"}, packages, needed)...); err != nil {
		return err
	}
	const install = `find /tmp/apt/archives -name '*.deb' -exec apt-get install -y --allow-downgrades --no-install-recommends {} + && exec sh -c "$0"`
	env := []string{"PATH=" + defaultPath, "DEBIAN_FRONTEND=noninteractive", "LANG=C.UTF-8"}
	return c.run(ctx, "apt-get", env, "sh", "-c", install, cachesScript)
}

// hostApt is the host's apt-get, with all of its settings and state in a folder.
type hostApt struct{ dir string }

func newHostApt(dir string, system debianSystem) (hostApt, error) {
	if err := needDebianTools(); err != nil {
		return hostApt{}, err
	}
	var sources strings.Builder
	for _, line := range system.sources() {
		if !strings.HasPrefix(line, "deb") {
			line = fmt.Sprintf("deb [signed-by=%s] %s %s main", debianKeyring, line, debianSuites[system.Release])
		}
		sources.WriteString(line + "\n")
	}
	settings := fmt.Sprintf(`Dir::Etc "%[1]s"; Dir::State "%[1]s"; Dir::Cache "%[1]s"; Dir::Log "%[1]s";
Dir::Etc::Trusted "/etc/apt/trusted.gpg"; Dir::Etc::TrustedParts "/etc/apt/trusted.gpg.d";
Acquire::Languages "none"; Acquire::Retries "3"; APT::Install-Recommends "false";
APT::Sandbox::User "root"; Debug::NoLocking "true";
`, dir)
	var err error
	for _, folder := range []string{"apt.conf.d", "archives/partial", "lists/partial", "preferences.d"} {
		err = errors.Join(err, os.MkdirAll(filepath.Join(dir, folder), 0o755))
	}
	return hostApt{dir}, errors.Join(err,
		os.WriteFile(filepath.Join(dir, "sources.list"), []byte(sources.String()), 0o600),
		os.WriteFile(filepath.Join(dir, "settings"), []byte(settings), 0o600))
}

// get runs apt-get for a system whose packages the dpkg database at status lists.
func (a hostApt) get(ctx context.Context, status string, args ...string) (string, error) {
	cmd := exec.CommandContext(ctx, "apt-get", append([]string{"-y", "--allow-downgrades", "-o", "Dir::State::status=" + status}, args...)...)
	cmd.Env = append(os.Environ(), "LC_ALL=C", "APT_CONFIG="+filepath.Join(a.dir, "settings"))
	return toolOutput(cmd, "apt-get")
}
