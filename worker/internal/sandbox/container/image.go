package container

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/sandfleet/sandfleet/schema"
	"github.com/sandfleet/sandfleet/worker/internal/disk"
	"github.com/sandfleet/sandfleet/worker/internal/forkserver"
	"github.com/sandfleet/sandfleet/worker/internal/platform"
	"github.com/sandfleet/sandfleet/worker/internal/sandbox"
	"github.com/sandfleet/sandfleet/worker/internal/thread"
)

// image is what all containers of an image share.
type image struct {
	*sandbox.Image
	// platform holds Sandfleet's own files, and root is the read-only root of plain containers.
	platform *platform.Folder
	root     string
	// accounts has the image's passwd and group.
	accounts map[string][]byte
}

// Load runs a first container of the image, which proves that they work.
func (d *driver) Load(ctx context.Context, from *sandbox.Image) error {
	_, err := d.load(ctx, from)
	return err
}

func (d *driver) Unload(from *sandbox.Image) error {
	if loaded, ok := d.images.LoadAndDelete(from); ok {
		return unmount(loaded.(*image).root)
	}
	return nil
}

func (d *driver) load(ctx context.Context, from *sandbox.Image) (*image, error) {
	if loaded, ok := d.images.Load(from); ok {
		return loaded.(*image), nil
	}
	if len(from.Layers) == 0 {
		return nil, errors.New("the container tier needs an image: run `sandfleet image build data`")
	}
	d.loading.Lock()
	defer d.loading.Unlock()
	if loaded, ok := d.images.Load(from); ok {
		return loaded.(*image), nil
	}
	name := fmt.Sprint("image-", d.made.Add(1))
	i := &image{Image: from, root: d.run.path(mountsDir, name)}
	undo := &sandbox.Undo{}
	err := undo.Steps(ctx,
		sandbox.Step{Name: "write the agent's files", Do: func() (err error) {
			i.platform, err = d.platforms.For(from, writeSudo)
			return err
		}},
		sandbox.Step{Name: "mount the image", Do: func() error { return i.mount(filepath.Join(d.Dir, name)) }, Undo: func() error { return unmount(i.root) }},
		sandbox.Step{Name: "read its accounts", Do: i.readAccounts},
		sandbox.Step{Name: "run a first container", Do: func() error { return d.runFirst(ctx, i) }})
	if err != nil {
		return nil, err
	}
	d.images.Store(from, i)
	return i, nil
}

func (i *image) mount(names string) error {
	if err := cmp.Or(os.Mkdir(names, 0o700), os.Mkdir(i.root, 0o700)); err != nil {
		return err
	}
	return mounting(func() error { return disk.ReadOnly(i.Layers, i.root, names) })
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

// runFirst has a container compile the fork server. The driver's very first is
// deleted only on Close: the shared shim quits when it has no container left,
// and would take along one that was being created just then.
func (d *driver) runFirst(ctx context.Context, i *image) error {
	spec := sandbox.Spec{Image: i.Image, Template: forkserver.Plain}
	spec.Size = d.Size(spec, schema.DefaultLimits())
	first, err := d.create(ctx, i, spec, nil, nil)
	if err != nil {
		return err
	}
	if i.Runtime.Has(schema.Python) {
		err = i.compile(ctx, first)
	}
	if err != nil || d.first != nil {
		return errors.Join(err, first.Destroy())
	}
	d.first = first
	return first.Close() // the agent ends, and the container stays on record
}

func (d *driver) destroyFirst() error {
	d.loading.Lock()
	defer d.loading.Unlock()
	if d.first == nil {
		return nil
	}
	return d.first.Destroy()
}
