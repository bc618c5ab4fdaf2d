package cage

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/sandfleet/sandfleet/schema"
	"github.com/sandfleet/sandfleet/worker/internal/guest"
)

const (
	hostname = "sandbox"
	// workbench is covered by a tmpfs while the root is put together. Nothing comes from under it.
	workbench = "/sys"
	newRoot   = workbench + "/root"
)

// hostFiles is all that a sandbox with no image sees of the host.
var hostFiles = []string{
	"/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64",
	"/etc/alternatives", "/etc/ld.so.cache", "/etc/os-release", "/etc/mime.types", "/etc/protocols", "/etc/services",
	"/etc/ssl/certs", "/etc/ssl/openssl.cnf", "/etc/pki/tls/certs", "/etc/pki/ca-trust", "/etc/crypto-policies",
	"/etc/fonts", "/var/cache/fontconfig", "/etc/matplotlibrc",
}

// builder stops at its first failure, so that a root reads as a list of steps.
type builder struct{ err error }

func buildRoot(plan stagePlan) error {
	b := &builder{}
	b.mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, "")
	b.mount("tmpfs", workbench, "tmpfs", unix.MS_NOSUID, "mode=755")
	b.folder(newRoot)
	if plan.Root != "" {
		b.bind(plan.Root, newRoot)
	} else {
		b.mount(newRoot, newRoot, "", unix.MS_BIND, "")
		b.fillFromHost(plan)
	}
	b.identity(plan)
	b.devices()
	b.runner(plan.Root != "")
	b.mount("proc", newRoot+"/proc", "proc", unix.MS_NOSUID|unix.MS_NODEV|unix.MS_NOEXEC, "")
	b.seal(newRoot)

	b.do("enter it", func() error {
		return cmp.Or(unix.Chdir(newRoot), unix.PivotRoot(".", "."), unix.Unmount(".", unix.MNT_DETACH), unix.Chdir("/"))
	})
	return b.err
}

func (b *builder) fillFromHost(plan stagePlan) {
	for _, dir := range []string{guest.Home, "/tmp", "/dev", "/proc", "/etc", guest.PythonDir, guest.SpareBin} {
		b.folder(newRoot + dir)
	}
	b.do("link python", func() error {
		return os.Symlink(plan.Runtime.Languages[schema.Python], newRoot+guest.SpareBin+"/python")
	})
	for _, path := range hostFiles {
		// /bin and its like are links into /usr on most systems.
		if target, err := os.Readlink(path); err == nil && filepath.Dir(path) == "/" {
			b.do("link "+path, func() error { return os.Symlink(target, newRoot+path) })
		} else if info, err := os.Stat(path); err == nil && info.IsDir() {
			b.show(Mount{path, path})
		} else if content, err := os.ReadFile(path); err == nil {
			b.file(newRoot+path, string(content)) // each mount slows the making of every sandbox
		}
	}
	for _, mount := range plan.Extra {
		b.show(mount)
	}
}

func (b *builder) show(m Mount) {
	if info, err := os.Stat(m.Source); err == nil && info.IsDir() {
		b.folder(newRoot + m.Target)
	} else {
		b.file(newRoot+m.Target, "")
	}
	b.bind(m.Source, newRoot+m.Target)
}

// identity writes the files that name the user and the machine. Each sandbox
// covers /etc/passwd with its own.
func (b *builder) identity(plan stagePlan) {
	gid := userID
	if plan.Privileged {
		gid = firstID
	}
	for name, text := range map[string]string{
		"group":    fmt.Sprintf("root:x:0:\nuser:x:%d:\nnogroup:x:65534:\n", gid),
		"hosts":    "127.0.0.1 localhost " + hostname + "\n::1 localhost\n",
		"hostname": hostname + "\n",
	} {
		if plan.Root == "" {
			b.file(newRoot+"/etc/"+name, text)
		} else {
			b.file(workbench+"/"+name, text)
			b.bind(workbench+"/"+name, newRoot+"/etc/"+name)
		}
	}
	if plan.Root == "" {
		b.file(newRoot+"/etc/passwd", "")
	}
}

func (b *builder) devices() {
	dev := newRoot + "/dev"
	b.mount("tmpfs", dev, "tmpfs", unix.MS_NOSUID|unix.MS_NOEXEC, "mode=755")
	b.folder(dev + "/shm")
	b.folder(dev + "/pts")
	for name, minor := range map[string]uint32{"null": 3, "zero": 5, "full": 7, "random": 8, "urandom": 9} {
		b.device(name, unix.Mkdev(1, minor))
	}
	b.device("tty", unix.Mkdev(5, 0))
	for name, target := range map[string]string{
		"fd": "/proc/self/fd", "stdin": "fd/0", "stdout": "fd/1", "stderr": "fd/2", "ptmx": "pts/ptmx",
	} {
		b.do("link /dev/"+name, func() error { return os.Symlink(target, dev+"/"+name) })
	}
	b.mount("", dev, "", unix.MS_REMOUNT|unix.MS_BIND|unix.MS_RDONLY|unix.MS_NOSUID|unix.MS_NOEXEC, "")
}

// device makes a node, or borrows the host's where only root could.
func (b *builder) device(name string, number uint64) {
	path := newRoot + "/dev/" + name
	if b.err == nil && unix.Mknod(path, unix.S_IFCHR, int(number)) == nil {
		b.do("open up "+path, func() error { return os.Chmod(path, 0o666) })
		return
	}
	b.file(path, "")
	b.mount("/dev/"+name, path, "", unix.MS_BIND, "")
}

func (b *builder) runner(ownMount bool) {
	dir := newRoot + filepath.Dir(guest.PythonDir)
	if ownMount {
		b.mount("tmpfs", dir, "tmpfs", unix.MS_NOSUID, "mode=755")
	}
	b.do("write the guest runner", func() error { return guest.WritePython(newRoot + guest.PythonDir) })
	if ownMount {
		b.seal(dir)
	}
}

func (b *builder) do(what string, step func() error) {
	if b.err != nil {
		return
	}
	if err := step(); err != nil {
		b.err = fmt.Errorf("%s: %w", what, err)
	}
}

func (b *builder) folder(path string) {
	b.do("make a folder", func() error { return os.MkdirAll(path, 0o755) })
}

func (b *builder) file(path, text string) {
	b.folder(filepath.Dir(path))
	b.do("write a file", func() error { return os.WriteFile(path, []byte(text), 0o644) })
}

func (b *builder) mount(source, target, kind string, flags uintptr, options string) {
	b.do("mount "+source+" on "+target, func() error { return unix.Mount(source, target, kind, flags, options) })
}

// bind shows source at target, read-only, with whatever is mounted beneath it.
func (b *builder) bind(source, target string) {
	b.mount(source, target, "", unix.MS_BIND|unix.MS_REC, "")
	b.restrict(target, unix.AT_RECURSIVE)
}

func (b *builder) seal(target string) { b.restrict(target, 0) }

func (b *builder) restrict(target string, flags uint) {
	attributes := unix.MountAttr{Attr_set: unix.MOUNT_ATTR_RDONLY | unix.MOUNT_ATTR_NOSUID | unix.MOUNT_ATTR_NODEV}
	b.do("make "+target+" read-only (this needs Linux 5.12)", func() error {
		return unix.MountSetattr(unix.AT_FDCWD, target, flags, &attributes)
	})
}
