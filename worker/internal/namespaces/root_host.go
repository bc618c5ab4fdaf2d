package namespaces

import (
	"cmp"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"

	"github.com/sandfleet/sandfleet/worker/internal/disk"
	"github.com/sandfleet/sandfleet/worker/internal/ids"
	"github.com/sandfleet/sandfleet/worker/internal/languages"
	"github.com/sandfleet/sandfleet/worker/internal/sandbox"
)

// shownPaths and settingsPaths are all that a sandbox with no image sees of the host.
var (
	shownPaths = []string{
		"/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64",
		"/etc/alternatives", "/etc/ld.so.cache", "/etc/os-release", "/etc/mime.types", "/etc/protocols", "/etc/services",
		"/etc/ssl/certs", "/etc/ssl/openssl.cnf", "/etc/pki/tls/certs", "/etc/pki/ca-trust", "/etc/crypto-policies",
		"/etc/fonts", "/var/cache/fontconfig", "/etc/matplotlibrc",
	}
	// settingsPaths are patterns for what runtimes under /usr keep in /etc. Files that
	// commonly hold passwords, such as Maven's settings.xml and pip.conf, are left out.
	settingsPaths = []string{
		"/etc/java*", "/etc/maven/m2.conf", "/etc/maven/logging", "/etc/groovy", "/etc/scala*",
		"/etc/python3*", "/etc/perl", "/etc/php", "/etc/php.d", "/etc/php.ini", "/etc/R", "/etc/mono", "/etc/dotnet", "/etc/julia",
		"/etc/ImageMagick-*", "/etc/ghostscript", "/etc/texmf", "/var/lib/texmf", "/etc/terminfo", "/etc/inputrc", "/etc/magic",
	}
)

// hostFiles fills root with small files, and returns what is to be mounted there.
// Each mount slows the making of every Plain sandbox, so for those settings are copied.
func (b *builder) hostFiles(root string, image sandbox.Image, etc map[string]string, copySettings bool) (mounts []sandbox.Mount) {
	for _, dir := range []string{languages.Home, "/tmp", "/dev", "/proc", "/etc", languages.PlatformDir} {
		b.folder(root + dir)
	}
	for name, text := range etc {
		b.file(root+"/etc/"+name, text)
	}
	paths := slices.Clone(shownPaths)
	for _, pattern := range settingsPaths {
		found, _ := filepath.Glob(pattern)
		paths = append(paths, found...)
	}
	for i, path := range paths {
		info, err := os.Stat(path)
		target, _ := os.Readlink(path)
		switch {
		case err != nil:
		case target != "" && filepath.Dir(path) == "/": // /bin and its like are links into /usr on most systems
			b.link(target, root+path)
		case !info.IsDir():
			b.copyPublic(path, root+path)
		case copySettings && i >= len(shownPaths):
			b.copyFolder(path, root)
		default:
			mounts = append(mounts, sandbox.Mount{Source: path, Target: path})
		}
	}
	mounts = append(mounts, image.Extra...)
	for _, m := range mounts {
		b.mountPoint(m.Source, root+m.Target)
	}
	return mounts
}

// copyPublic copies a file only if every user of the host may read it.
func (b *builder) copyPublic(source, target string) {
	if info, err := os.Stat(source); err == nil && info.Mode().IsRegular() && info.Mode()&0o004 != 0 {
		if content, err := os.ReadFile(source); err == nil {
			b.file(target, string(content))
		}
	}
}

func (b *builder) copyFolder(source, root string) {
	_ = filepath.WalkDir(source+"/", func(path string, entry fs.DirEntry, err error) error {
		if err != nil {
			return nil // a sandbox could not have read it either
		}
		if info, err := entry.Info(); err != nil || entry.IsDir() && info.Mode()&0o005 != 0o005 {
			return fs.SkipDir
		}
		if target, err := os.Readlink(path); err == nil {
			b.link(target, root+path)
		} else if entry.IsDir() {
			b.folder(root + path)
		} else {
			b.copyPublic(path, root+path)
		}
		return nil
	})
}

func (b *builder) show(root string, mounts []sandbox.Mount) {
	for _, m := range mounts {
		b.bind(m.Source, root+m.Target)
	}
}

// accounts lets the host's own sudo work, for a sandbox in which root is allowed.
var accounts = map[string]string{
	"passwd":     "root:x:0:0:root:/root:/bin/bash\nuser:x:1000:1000:user:" + languages.Home + ":/bin/bash\nnobody:x:65534:65534::/:/usr/sbin/nologin\n",
	"group":      "root:x:0:\nuser:x:1000:\nnogroup:x:65534:\n",
	"hosts":      hosts,
	"hostname":   hostname + "\n",
	"sudoers":    "Defaults !env_reset, always_set_home, !use_pty, !fqdn\nroot,user ALL=(ALL:ALL) NOPASSWD: ALL\n",
	"pam.d/sudo": "auth required pam_permit.so\naccount required pam_permit.so\nsession required pam_permit.so\n",
}

// userFolders are those that the standard images give the user, for harnesses that expect to write there.
var userFolders = []string{"/workspace", "/large_tool_results", "/conversation_history"}

// writableHost fills a volume's empty root with the host's runtime, and returns what is still to
// be shown. Root's changes to /usr stay on the volume. An ordinary user could change nothing there anyway.
func (b *builder) writableHost(volume disk.Volume, image sandbox.Image) []sandbox.Mount {
	root := volume.Root()
	mounts := b.hostFiles(root, image, accounts, false)
	for _, dir := range append([]string{"/root", "/mnt", "/opt", "/var/tmp"}, userFolders...) {
		b.folder(root + dir)
	}
	b.do("give the files their owners", func() error {
		return filepath.WalkDir(root, func(path string, _ fs.DirEntry, err error) error {
			if path == root+languages.Home || slices.Contains(userFolders, path[len(root):]) {
				return volume.Own(path, ids.User)
			}
			return volume.Own(path, 0)
		})
	})
	b.do("open up /var/tmp", func() error { return os.Chmod(root+"/var/tmp", fs.ModeSticky|0o777) })
	if volume.Writable && !volume.Unshifted && !hasMountsBeneath("/usr") {
		mounts = slices.DeleteFunc(mounts, func(m sandbox.Mount) bool { return m.Target == "/usr" })
		// Root can read all of the layer, so the one folder there that may hold secrets is hidden.
		hidden := volume.Upper(disk.UsrOverlay) + "/local/etc"
		b.folder(hidden)
		b.do("hide /usr/local/etc", func() error {
			return cmp.Or(unix.Setxattr(hidden, "trusted.overlay.opaque", []byte("y"), 0), volume.Own(hidden, 0), volume.Own(filepath.Dir(hidden), 0))
		})
		b.do("mount /usr", func() error { return volume.Overlay(disk.UsrOverlay, []string{"/usr"}, root+"/usr") })
	}
	return mounts
}

// hasMountsBeneath reports whether an overlay of dir would miss some of its files.
func hasMountsBeneath(dir string) bool {
	mounts, err := mountinfo.GetMounts(mountinfo.PrefixFilter(dir))
	return err != nil || slices.ContainsFunc(mounts, func(m *mountinfo.Info) bool { return m.Mountpoint != dir })
}
