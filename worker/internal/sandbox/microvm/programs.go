package microvm

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"sync"

	"github.com/sandfleet/sandfleet/worker/internal/selfexe"
)

// programDir holds the driver's copies of what it runs.
func (d *driver) programDir() string { return filepath.Join(d.Dir, "programs") }

// keepPrograms makes the driver run the VMM and the init that it started with, whatever an upgrade
// does to their files. A snapshot fits only the VMM that saved it, and an init only its own worker.
func (d *driver) keepPrograms() (err error) {
	dir := d.programDir()
	if err := errors.Join(os.RemoveAll(dir), os.Mkdir(dir, 0o700)); err != nil {
		return err
	}
	if d.initFiles, err = selfexe.Keep(dir); err != nil {
		return err
	}
	d.buildID = sync.OnceValues(func() (string, error) { return identifyAll(d.initFiles) })
	return d.vmm.keep(dir)
}

func copyProgram(source, target string) error {
	from, err := os.Open(source)
	if err != nil {
		return err
	}
	defer from.Close()
	to, err := os.OpenFile(target, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o755)
	if err != nil {
		return err
	}
	_, err = io.Copy(to, from)
	return errors.Join(err, to.Close())
}
