package microvm

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/sandfleet/sandfleet/worker/internal/sandbox"
)

const upgradedVariable = "SANDFLEET_TEST_UPGRADED_DIR"

// The worker is a copy of this test, with a folder of programs ahead of its PATH.
func TestAGuestBootsAfterItsProgramsAreReplaced(t *testing.T) {
	if dir := os.Getenv(upgradedVariable); dir != "" {
		beUpgradedWorker(t, dir)
		return
	}
	dir := configure(t).Dir
	for _, name := range map[string][]string{QEMU: {"qemu-system-x86_64"}, Firecracker: {"firecracker", "jailer"}}[*vmmFlag] {
		path, err := exec.LookPath(name)
		must(t, err)
		if *vmmFlag == QEMU { // It finds its firmware beside the real file.
			must(t, os.Symlink(path, filepath.Join(dir, name)))
		} else {
			must(t, copyProgram(path, filepath.Join(dir, name)))
		}
	}
	must(t, copyProgram("/proc/self/exe", filepath.Join(dir, "worker")))
	worker := exec.CommandContext(t.Context(), filepath.Join(dir, "worker"), "-test.run", "^"+t.Name()+"$", "-vmm", *vmmFlag)
	worker.Env = append(os.Environ(), upgradedVariable+"="+dir, "PATH="+dir+":"+os.Getenv("PATH"))
	if output, err := worker.CombinedOutput(); err != nil {
		t.Errorf("%v: %s", err, output)
	}
}

func beUpgradedWorker(t *testing.T, dir string) {
	opened, err := Open(t.Context(), configure(t), Options{VMM: *vmmFlag})
	must(t, err)
	defer func() { must(t, opened.Close()) }()
	programs, err := filepath.Glob(filepath.Join(dir, "*"))
	must(t, err)
	for _, path := range programs {
		must(t, errors.Join(os.Remove(path), os.WriteFile(path, []byte("#!/bin/false\n"), 0o755)))
	}
	d := opened.(*driver)
	var undo sandbox.Undo
	_, err = d.boot(t.Context(), &undo, d.machine(sandbox.Size{MemoryMB: reserveMB, CPUs: 1}, ""), nil, t.TempDir())
	must(t, errors.Join(err, undo.Run()))
}
