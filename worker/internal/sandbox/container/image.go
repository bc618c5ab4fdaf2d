package container

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"github.com/sandfleet/sandfleet/worker/internal/disk"
	"github.com/sandfleet/sandfleet/worker/internal/forkserver"
	"github.com/sandfleet/sandfleet/worker/internal/platform"
	"github.com/sandfleet/sandfleet/worker/internal/sandbox"
	"github.com/sandfleet/sandfleet/worker/internal/thread"
)

// image is what all containers of an image share.
type image struct {
	*sandbox.Image
	// root is the read-only root of plain containers, and accounts has its passwd and group.
	root     string
	accounts map[string][]byte
	// platform holds Sandfleet's own files. It changes once, when they have been compiled.
	platform  atomic.Pointer[platform.Folder]
	compiling sync.Once
	// dir has the names of its layers, and its checkpoints.
	dir      string
	supplies map[forkserver.Template]*supply

	// mu is held while it is loaded or unloaded. loaded is nil until that has worked.
	mu     sync.Mutex
	loaded *sandbox.Undo
}

// Load mounts an image. For an installed one it also runs a first container, which proves that they work.
func (d *driver) Load(ctx context.Context, from *sandbox.Image) error {
	if from.Cached != nil && d.runtime.kind == runc {
		d.spare.Refill()
	}
	_, err := d.load(ctx, from)
	return err
}

func (d *driver) Unload(from *sandbox.Image) error {
	entry, found := d.images.LoadAndDelete(from)
	if !found {
		return nil
	}
	i := entry.(*image)
	i.mu.Lock()
	defer i.mu.Unlock()
	if i.loaded == nil {
		return nil
	}
	return i.loaded.Run()
}

func (d *driver) unloadAll() (err error) {
	for from := range d.images.Range {
		err = errors.Join(err, d.Unload(from.(*sandbox.Image)))
	}
	return err
}

func (d *driver) load(ctx context.Context, from *sandbox.Image) (*image, error) {
	if len(from.Layers) == 0 {
		return nil, errors.New("the container tier needs an image: run `sandfleet image build data`")
	}
	entry, _ := d.images.LoadOrStore(from, &image{Image: from})
	i := entry.(*image)
	i.mu.Lock()
	defer i.mu.Unlock()
	if i.loaded != nil {
		return i, nil
	}
	steps, undo := d.mountSteps(i), &sandbox.Undo{}
	if from.Cached == nil && from != d.blank {
		steps = append(steps, sandbox.Step{Name: "run a first container", Do: func() error { return d.runFirst(ctx, i) }})
	}
	if err := undo.Steps(ctx, steps...); err != nil {
		return nil, err
	}
	i.loaded = undo
	return i, nil
}

func (d *driver) mountSteps(i *image) []sandbox.Step {
	name := fmt.Sprint("image-", d.made.Add(1))
	i.dir, i.root = filepath.Join(d.Dir, name), d.run.path(mountsDir, name)
	i.supplies = newSupplies()
	i.platform.Store(d.uncompiled)
	return []sandbox.Step{
		{Name: "name its layers", Do: func() error { return os.Mkdir(i.dir, 0o700) }, Undo: func() error { return os.RemoveAll(i.dir) }},
		{Name: "make its root", Do: func() error { return os.Mkdir(i.root, 0o700) }, Undo: func() error { return unmount(i.root) }},
		{Name: "mount the image", Do: func() error { return mounting(func() error { return disk.ReadOnly(i.Layers, i.root, i.dir) }) }},
		{Name: "read its accounts", Do: i.readAccounts},
	}
}

// inBackground starts work that Unload cancels and waits for.
func (i *image) inBackground(work func(context.Context)) {
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	i.mu.Lock()
	defer i.mu.Unlock()
	_ = i.loaded.Step("start work",
		func() error { running.Go(func() { work(ctx) }); return nil },
		func() error { cancel(); running.Wait(); return nil })
}

// mounting calls mount on a thread whose working folder is its own.
func mounting(mount func() error) error {
	return thread.Run(func() error {
		if err := unix.Unshare(unix.CLONE_FS); err != nil {
			return os.NewSyscallError("unshare", err)
		}
		unix.Umask(0o022)
		return mount()
	})
}

// unmount frees what is at dir and beneath it. Removing the folder also does
// so in any mount namespace that has a copy.
func unmount(dir string) error {
	_ = unix.Unmount(dir, unix.MNT_DETACH) // it may never have been mounted
	return os.Remove(dir)
}

func (i *image) readAccounts() (err error) {
	i.accounts = map[string][]byte{}
	for _, name := range []string{"passwd", "group"} {
		if err == nil {
			i.accounts[name], err = os.ReadFile(filepath.Join(i.root, "etc", name))
		}
	}
	return err
}
