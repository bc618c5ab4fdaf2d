package vmimages

import (
	"cmp"
	"context"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sandfleet/sandfleet/schema"
)

// enterRoot lends the host's network settings to a root by mounts, which only
// this command sees, so none of them stays in the image.
const enterRoot = `root=$1 tmp=$2; shift 2
mount --rbind /dev "$root/dev"
mount --rbind /proc "$root/proc"
mount --bind "$tmp" "$root/tmp"
for file in /etc/resolv.conf /etc/hosts; do
	if [ -e $file ]; then mount --bind $file "$root$file"; fi
done
exec chroot "$root" /usr/bin/env -i "$@"`

// pipVariables are the settings of the build host that pip gets.
var pipVariables = []string{
	"PIP_INDEX_URL", "PIP_EXTRA_INDEX_URL", "PIP_NO_INDEX", "PIP_TRUSTED_HOST", "PIP_DEFAULT_TIMEOUT",
	"PIP_ONLY_BINARY", "PIP_PRE", "HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY", "http_proxy", "https_proxy", "no_proxy",
}

// pipInstall runs the image's own pip inside root, a private copy of its files.
func (s *Store) pipInstall(ctx context.Context, from Image, root, tmp string, requirements []string) error {
	if err := os.Mkdir(tmp, 0o700); err != nil {
		return err
	}
	if err := lendSettings(tmp, from); err != nil {
		return err
	}
	args := []string{"--map-root-user", "--mount", "sh", "-ec", enterRoot, "sh", root, tmp,
		"/bin/sh", "-c", `. /tmp/settings && exec "$@"`, "sh",
		from.Manifest.Languages[schema.Python], "-m", "pip", "install", "--no-cache-dir", "--disable-pip-version-check"}
	for _, requirement := range requirements {
		if isWheel(requirement) {
			if err := copyFile(requirement, filepath.Join(tmp, filepath.Base(requirement))); err != nil {
				return err
			}
			requirement = "/tmp/" + filepath.Base(requirement)
		}
		args = append(args, requirement)
	}
	s.sayf("Installing with pip: %s", strings.Join(requirements, " "))
	cmd := exec.CommandContext(ctx, "unshare", args...)
	cmd.Env = []string{"PATH=" + defaultPath}
	return runTool(cmd, "pip")
}

// lendSettings writes pip's environment as a script, because an index's URL may
// hold a password and any user can read a command line.
func lendSettings(tmp string, from Image) error {
	env := slices.Concat([]string{"PATH=" + defaultPath}, from.Manifest.Env,
		[]string{"HOME=/tmp", "LANG=C.UTF-8", "PIP_BREAK_SYSTEM_PACKAGES=1", "PIP_ROOT_USER_ACTION=ignore"})
	for _, name := range pipVariables {
		if value, ok := os.LookupEnv(name); ok {
			env = append(env, name+"="+value)
		}
	}
	authorities := cmp.Or(os.Getenv("PIP_CERT"), os.Getenv("SSL_CERT_FILE"), "/etc/ssl/certs/ca-certificates.crt")
	if err := copyFile(authorities, filepath.Join(tmp, "ca.pem")); err == nil {
		env = append(env, "PIP_CERT=/tmp/ca.pem")
	} else if !errors.Is(err, os.ErrNotExist) {
		return err
	}
	var script strings.Builder
	for _, setting := range env {
		if name, _, _ := strings.Cut(setting, "="); variablePattern.MatchString(name) {
			script.WriteString("export '" + strings.ReplaceAll(setting, "'", `'\''`) + "'\n")
		}
	}
	return os.WriteFile(filepath.Join(tmp, "settings"), []byte(script.String()), 0o600)
}

func copyFile(source, target string) error {
	file, err := os.Open(source)
	if err != nil {
		return err
	}
	defer file.Close()
	return writeFrom(target, file)
}
