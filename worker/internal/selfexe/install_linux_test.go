package selfexe

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/sandfleet/sandfleet/internal/hosttest"
)

// The host's shell stands in for this binary, which is usually static.
func TestTheCopiedLoaderIgnoresARootsPreloads(t *testing.T) {
	needs, err := exec.Command("ldd", "/bin/sh").Output()
	hosttest.Need(t, err)
	root := t.TempDir()
	err = errors.Join(os.Mkdir(root+"/etc", 0o755), os.WriteFile(root+"/etc/ld.so.preload", []byte("/marker.so\n"), 0o644), copyFile("/bin/sh", root+"/sh"))
	for path := range strings.FieldsSeq(string(needs)) {
		if name := filepath.Base(path); strings.HasPrefix(name, "ld-") && filepath.IsAbs(path) {
			err = errors.Join(err, copyFile(path, root+"/original"), os.Chmod(root+"/original", 0o755), copyLoader(path, root+"/copy"))
		} else if filepath.IsAbs(path) {
			err = errors.Join(err, copyFile(path, filepath.Join(root, name)))
		}
	}
	if err != nil {
		t.Fatal(err)
	}
	run := func(loader string) (string, error) {
		cmd := exec.Command(loader, "--library-path", "/", "/sh", "-c", "echo ran")
		cmd.Dir, cmd.SysProcAttr = "/", &syscall.SysProcAttr{
			Chroot: root, Cloneflags: syscall.CLONE_NEWUSER, UidMappings: []syscall.SysProcIDMap{{HostID: os.Geteuid(), Size: 1}},
		}
		output, err := cmd.CombinedOutput()
		return string(output), err
	}
	output, err := run("/original")
	if hosttest.Need(t, err); !strings.Contains(output, "/marker.so") {
		t.Skip("this host's loader reads no /etc/ld.so.preload")
	}
	if output, err := run("/copy"); err != nil || output != "ran\n" {
		t.Errorf("got %q and %v", output, err)
	}
}
