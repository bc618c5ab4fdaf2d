package vmimages

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/sandfleet/sandfleet/vmimages/internal/rootfs"
)

// enterRoot lends the host's network settings to a root by mounts, which only
// this command sees, so none of them stays in the image.
const enterRoot = `root=$1 tmp=$2; shift 2
umask 022
mount --rbind /dev "$root/dev"
mount --rbind /proc "$root/proc"
mount --bind "$tmp" "$root/tmp"
for file in /etc/resolv.conf /etc/hosts; do
	if [ -e $file ]; then mount --bind $file "$root$file"; fi
done
exec chroot "$root" /usr/bin/env -i "$@"`

// chroot is a private, writable tree of an image, in which its own programs run.
type chroot struct {
	rootfs.Tree
	// tmp is the host's folder that those programs see as /tmp.
	tmp string
}

// run runs the tool that argv starts. Its environment goes by way of a script,
// because a URL in it may hold a password and any user can read a command line.
func (c chroot) run(ctx context.Context, tool string, env []string, argv ...string) error {
	if !c.Executable("/bin/sh") || !c.Executable("/usr/bin/env") {
		return fmt.Errorf("to run %s, the image needs /bin/sh and /usr/bin/env", tool)
	}
	var script strings.Builder
	for _, setting := range env {
		if name, _, _ := strings.Cut(setting, "="); variablePattern.MatchString(name) {
			script.WriteString("export '" + strings.ReplaceAll(setting, "'", `'\''`) + "'\n")
		}
	}
	if err := c.lend("settings", strings.NewReader(script.String()), 0o600); err != nil {
		return err
	}
	args := []string{"-ec", enterRoot, "sh", c.Dir, c.tmp, "/bin/sh", "-c", `. /tmp/settings && exec "$@"`, "sh"}
	cmd := exec.CommandContext(ctx, "/bin/sh", append(args, argv...)...)
	cmd.Env, cmd.SysProcAttr = []string{"PATH=" + defaultPath}, asImageRoot(c.KeepOwners)
	return runTool(cmd, tool)
}

// lend puts a new file in /tmp, whatever an earlier program left under its name.
func (c chroot) lend(name string, r io.Reader, mode os.FileMode) error {
	path := filepath.Join(c.tmp, name)
	if err := os.RemoveAll(path); err != nil {
		return err
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	_, err = io.Copy(file, r)
	return errors.Join(err, file.Chmod(mode), file.Close())
}

// lendFile copies one of the host's files to /tmp.
func (c chroot) lendFile(name, source string) error {
	file, err := os.Open(source)
	if err != nil {
		return err
	}
	defer file.Close()
	return c.lend(name, file, 0o644)
}
