//go:build deploy && linux

package packaging

import (
	"debug/elf"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
)

const version = "1.2.3-rc1"

// shell runs a script in dir, with $REPO set to the checkout.
func shell(t *testing.T, dir, script string, env ...string) string {
	t.Helper()
	repo, err := filepath.Abs("..")
	if err != nil {
		t.Fatal(err)
	}
	cmd := exec.Command("bash", "-euo", "pipefail", "-c", script)
	cmd.Dir, cmd.Env = dir, append(os.Environ(), append(env, "REPO="+repo)...)
	out, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v\n%s", script, err, out)
	}
	return string(out)
}

// runsAJob gives the binary a new home, and nothing of this environment.
func runsAJob(t *testing.T, binary string) {
	t.Helper()
	if out := shell(t, t.TempDir(), `env -i HOME="$PWD" PATH=/usr/bin:/bin "$BINARY" run -c 'print(6 * 7)'`, "BINARY="+binary); out != "42\n" {
		t.Errorf("got %q", out)
	}
}

func TestRelease(t *testing.T) {
	dist := t.TempDir()
	shell(t, dist, `"$REPO/packaging/dist" . && sha256sum --check SHA256SUMS`, "VERSION="+version, "PLATFORMS=linux/"+runtime.GOARCH)

	t.Run("archive", func(t *testing.T) {
		dir := t.TempDir()
		if out := shell(t, dir, `tar -xzf "$DIST"/*.tar.gz --strip-components=1 && ls README.md docs/guides/operators.md && ./sandfleet version`, "DIST="+dist); !strings.Contains(out, version) {
			t.Errorf("the version is %q", out)
		}
		binary, err := elf.Open(dir + "/sandfleet")
		if err != nil {
			t.Fatal(err)
		}
		defer binary.Close()
		if binary.Section(".interp") != nil {
			t.Error("the binary is not static")
		}
		runsAJob(t, dir+"/sandfleet")
	})

	t.Run("deb", func(t *testing.T) {
		root := t.TempDir()
		shell(t, root, `mkdir -p var/lib/dpkg
			PATH=$PATH:/usr/sbin:/sbin dpkg --root="$PWD" --log=/dev/null --force-not-root --force-depends --force-script-chrootless --install "$DIST"/*.deb
			[[ $(dpkg-deb --field "$DIST"/*.deb Depends) == e2fsprogs ]]
			(($(dpkg-deb --field "$DIST"/*.deb Installed-Size) * 1024 > $(stat -c %s usr/bin/sandfleet)))
			ls usr/share/doc/sandfleet/{README.md,docs/guides/operators.md}
			grep -q ^sandfleet: etc/passwd
			ls usr/lib/systemd/system/sandfleet-{dispatcher,worker}.service etc/sandfleet/{dispatcher,worker}.env
			dpkg --compare-versions "$(dpkg-deb --field "$DIST"/*.deb Version)" lt 1.2.3`, "DIST="+dist)
		runsAJob(t, root+"/usr/bin/sandfleet")
	})
}

// The repository is made from the working tree, so that what git ignores is
// missing and what is not yet committed is tested.
func TestGoInstallInAClone(t *testing.T) {
	dir := t.TempDir()
	shell(t, dir, `git init -q --bare origin.git
		git() { command git -c user.name=test -c user.email=test@example.com -c commit.gpgsign=false "$@"; }
		git -C "$REPO" --git-dir="$PWD/origin.git" --work-tree=. add -A
		git -C "$REPO" --git-dir="$PWD/origin.git" --work-tree=. commit -q -m test
		git clone -q "file://$PWD/origin.git" clone
		GOBIN=$PWD/bin go -C clone install ./cmd/sandfleet
		rm -rf clone`)
	runsAJob(t, dir+"/bin/sandfleet")
}
