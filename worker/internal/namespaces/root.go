package namespaces

import (
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/sandfleet/sandfleet/schema"
	"github.com/sandfleet/sandfleet/worker/internal/disk"
	"github.com/sandfleet/sandfleet/worker/internal/forkserver"
	"github.com/sandfleet/sandfleet/worker/internal/languages"
	"github.com/sandfleet/sandfleet/worker/internal/layer"
	"github.com/sandfleet/sandfleet/worker/internal/sandbox"
	"github.com/sandfleet/sandfleet/worker/internal/sandbox/blank"
)

const (
	hostname = "sandbox"
	hosts    = "127.0.0.1 localhost " + hostname + "\n::1 localhost\n"
	// workbench is covered by a tmpfs while a root is put together. Nothing comes from under it.
	workbench = "/sys"
	procFlags = unix.MS_NOSUID | unix.MS_NODEV | unix.MS_NOEXEC
)

func (b *builder) openWorkbench() {
	b.mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, "")
	b.mount("tmpfs", workbench, "tmpfs", unix.MS_NOSUID, "mode=755")
}

// sharedRoot builds the read-only root of a fork server and its Plain sandboxes, and enters it.
func (b *builder) sharedRoot(image sandbox.Image, gid int) {
	const root = workbench + "/root"
	b.openWorkbench()
	b.folder(root)
	// Each sandbox covers /etc/passwd with its own.
	identity := map[string]string{
		"group": fmt.Sprintf("root:x:0:\nuser:x:%d:\nnogroup:x:65534:\n", gid), "hosts": hosts, "hostname": hostname + "\n",
	}
	if len(image.Layers) > 0 {
		b.folder(workbench + "/layers")
		b.do("mount the image", func() error { return disk.ReadOnly(image.Layers, root, workbench+"/layers") })
		for name, text := range identity {
			b.file(workbench+"/"+name, text)
			b.bind(workbench+"/"+name, root+"/etc/"+name)
		}
		b.platform(root, image, true)
	} else {
		b.mount(root, root, "", unix.MS_BIND, "")
		identity["passwd"] = ""
		b.show(root, b.hostFiles(root, image, identity, true))
		b.platform(root, image, false)
	}
	b.devices(root)
	b.mount("proc", root+"/proc", "proc", procFlags, "")
	b.seal(root)
	b.enter(root)
}

// fullRoot builds the root of a Full sandbox, but for its /proc, with a layer unless that is nil.
// If the volume is writable, it returns the one descriptor that its files are exported through.
func (b *builder) fullRoot(plan fullPlan, from io.Reader) (files []int) {
	volume, root := plan.Volume, plan.Volume.Root()
	b.folder(volume.Dir)
	b.do("mount the disk", func() error { return volume.Mount(plan.Image.Layers) })
	if volume.Writable {
		b.do("open the disk", func() error {
			fd, err := volume.Open()
			files = []int{fd}
			return err
		})
	}
	var shown []sandbox.Mount
	if plan.Blank {
		b.do("make a blank root", func() error { return blank.WriteRoot(root) })
	} else if len(plan.Image.Layers) == 0 {
		shown = b.writableHost(volume, plan.Image)
	}
	if from != nil {
		b.do("apply the layer", func() error { return applyLayer(volume, from, shown) })
	}
	b.show(root, shown)
	if dir := root + languages.PlatformDir; plan.Platform == "" {
		b.platform(root, plan.Image, true)
	} else {
		b.bind(plan.Platform, dir)
		b.do("let the agent run from "+plan.Platform, func() error {
			return unix.MountSetattr(unix.AT_FDCWD, dir, 0, &unix.MountAttr{Attr_clr: unix.MOUNT_ATTR_NOEXEC})
		})
	}
	b.devices(root)
	b.mount("devpts", root+"/dev/pts", "devpts", unix.MS_NOSUID|unix.MS_NOEXEC, "newinstance,ptmxmode=0666,max=64")
	for _, bind := range volume.Binds() {
		b.mount(bind.Source, root+bind.Target, "", unix.MS_BIND, "")
	}
	if !volume.Writable {
		b.seal(root)
	}
	return files
}

func applyLayer(volume disk.Volume, from io.Reader, shown []sandbox.Mount) error {
	var points []layer.MountPoint
	for _, m := range shown {
		info, err := os.Stat(m.Source)
		points = append(points, layer.MountPoint{Path: m.Target, File: err != nil || !info.IsDir()})
	}
	return layer.Apply(context.Background(), volume, from, points...)
}

func (b *builder) devices(root string) {
	dev := root + "/dev"
	b.mount("tmpfs", dev, "tmpfs", unix.MS_NOSUID|unix.MS_NOEXEC, "mode=755")
	b.folder(dev + "/shm")
	b.folder(dev + "/pts")
	for name, minor := range map[string]uint32{"null": 3, "zero": 5, "full": 7, "random": 8, "urandom": 9} {
		b.device(dev, name, unix.Mkdev(1, minor))
	}
	b.device(dev, "tty", unix.Mkdev(5, 0))
	for name, target := range map[string]string{
		"fd": "/proc/self/fd", "stdin": "fd/0", "stdout": "fd/1", "stderr": "fd/2", "ptmx": "pts/ptmx",
	} {
		b.link(target, dev+"/"+name)
	}
	b.mount("", dev, "", unix.MS_REMOUNT|unix.MS_BIND|unix.MS_RDONLY|unix.MS_NOSUID|unix.MS_NOEXEC, "")
}

// device makes a node, or borrows the host's where only root could.
func (b *builder) device(dev, name string, number uint64) {
	path := dev + "/" + name
	if b.err == nil && unix.Mknod(path, unix.S_IFCHR, int(number)) == nil {
		b.do("open up "+path, func() error { return os.Chmod(path, 0o666) })
		return
	}
	b.file(path, "")
	b.mount("/dev/"+name, path, "", unix.MS_BIND, "")
}

// platform adds Sandfleet's own files.
func (b *builder) platform(root string, image sandbox.Image, ownMount bool) {
	dir := root + languages.PlatformDir
	if ownMount {
		b.mount("tmpfs", dir, "tmpfs", unix.MS_NOSUID, "mode=755")
	}
	b.do("write the fork server", func() error { return forkserver.Write(root + forkserver.Dir) })
	b.spareNames(dir, image)
	if ownMount {
		b.seal(dir)
	}
}

// spareNames gives the host's Python the name that it may lack, in a platform's folder.
func (b *builder) spareNames(platform string, image sandbox.Image) {
	if python := image.Runtime.Languages[schema.Python]; len(image.Layers) == 0 && python != "" {
		dir := filepath.Join(platform, filepath.Base(languages.SpareBin))
		b.folder(dir)
		b.link(python, dir+"/python")
	}
}
