//go:build linux

package main

import (
	"context"
	"encoding/json"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/sandfleet/sandfleet/vmimages"
	"github.com/sandfleet/sandfleet/vmimages/guestos"
)

// Paths inside the machine.
const (
	planPath = "/plan.json"
	storeDir = "/store"
	binDir   = "/opt/bin"
	lentDir  = "/opt/lent"
)

// plan tells init what to do.
type plan struct {
	Argv []string
	// Root and Disk are where the store expects the image's files and its disk.
	// The machine's one drive stands in for both, so that neither is copied.
	Root, Disk string
}

// contents is what the machine boots.
type contents struct {
	kernel    guestos.Kernel
	initramfs guestos.Initramfs
	disk      string
}

func gather(ctx context.Context, o options) (c contents, err error) {
	c.initramfs = guestos.Initramfs{Data: map[string][]byte{}, Modules: []string{"virtio_blk", "kvm_amd", "overlay"}}
	if c.initramfs.Programs, err = programs(append(o.helpers, "firecracker", "jailer", o.argv[0])); err != nil {
		return c, err
	}
	store, err := vmimages.OpenStore()
	if err != nil {
		return c, err
	}
	inside := func(path string) string { return storeDir + strings.TrimPrefix(path, store.Dir()) }
	image, err := store.Get(o.image)
	if err != nil {
		return c, err
	}
	if c.disk, err = guestos.Disk(ctx, store, image); err != nil {
		return c, err
	}
	if c.kernel, err = guestos.OpenKernel(ctx, store); err != nil {
		return c, err
	}
	// Reading the whole disk for its layout would be slow in there.
	if _, err := guestos.Layout(ctx, store, image); err != nil {
		return c, err
	}
	parts, err := filepath.Glob(filepath.Join(filepath.Dir(filepath.Dir(c.disk)), guestos.LayoutPrefix+"*"))
	if err != nil {
		return c, err
	}
	for _, part := range append(parts, filepath.Dir(c.kernel.Path), filepath.Join(store.Dir(), "names", image.Name+".json")) {
		err := filepath.WalkDir(part, func(path string, entry fs.DirEntry, err error) error {
			if err == nil && entry.Type().IsRegular() {
				c.initramfs.Data[inside(path)], err = os.ReadFile(path)
			}
			return err
		})
		if err != nil {
			return c, err
		}
	}
	argv := append([]string{filepath.Join(binDir, filepath.Base(o.argv[0]))}, o.argv[1:]...)
	c.initramfs.Data[planPath], err = json.Marshal(plan{Argv: argv, Root: inside(store.StandIn(image)), Disk: inside(c.disk)})
	return c, err
}

func programs(names []string) (map[string]string, error) {
	found := map[string]string{"/init": "/proc/self/exe"}
	for _, name := range names {
		path, err := exec.LookPath(name)
		if err != nil {
			return nil, fmt.Errorf("%w; docs/microvm.md says what to install", err)
		}
		found[filepath.Join(binDir, filepath.Base(name))] = path
	}
	for _, path := range lent {
		if err := lend(found, path); err != nil {
			return nil, err
		}
	}
	return found, nil
}

// lent are programs of the host that images lack. A worker makes disks with one, and a benchmark its baseline's root with the other.
var lent = []string{"/sbin/mke2fs", "/bin/mount"}

// lend adds a program with its libraries.
func lend(programs map[string]string, path string) error {
	libraries, err := exec.Command("ldd", path).Output()
	if err != nil {
		return fmt.Errorf("ldd %s: %w; install the packages e2fsprogs and mount", path, err)
	}
	for _, word := range append(strings.Fields(string(libraries)), path) {
		if filepath.IsAbs(word) {
			programs[filepath.Join(lentDir, filepath.Base(word))] = word
		}
	}
	return nil
}
