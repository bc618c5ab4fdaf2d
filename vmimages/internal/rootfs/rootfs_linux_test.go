package rootfs

import (
	"archive/tar"
	"bytes"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sandfleet/sandfleet/internal/hosttest"
)

var packed = time.Unix(1700000000, 0)

// pack makes a layer from entries such as "dir/", "file=text", "link->target" and "link=>file".
func pack(t *testing.T, entries ...string) *bytes.Buffer {
	t.Helper()
	var out bytes.Buffer
	w := tar.NewWriter(&out)
	for _, entry := range entries {
		header, text := &tar.Header{Name: entry, Typeflag: tar.TypeDir, Mode: 0o700, ModTime: packed}, ""
		if name, target, ok := strings.Cut(entry, "->"); ok {
			header.Name, header.Linkname, header.Typeflag = name, target, tar.TypeSymlink
		} else if name, target, ok := strings.Cut(entry, "=>"); ok {
			header.Name, header.Linkname, header.Typeflag = name, target, tar.TypeLink
		} else if !strings.HasSuffix(entry, "/") {
			header.Name, text, _ = strings.Cut(entry, "=")
			header.Typeflag, header.Size, header.Mode = tar.TypeReg, int64(len(text)), 0o6700
		}
		check(t, w.WriteHeader(header))
		_, err := w.Write([]byte(text))
		check(t, err)
	}
	check(t, w.Close())
	return &out
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// headers makes a layer of empty entries.
func headers(t *testing.T, entries ...tar.Header) *bytes.Buffer {
	t.Helper()
	var out bytes.Buffer
	w := tar.NewWriter(&out)
	for _, header := range entries {
		header.ModTime = packed
		check(t, w.WriteHeader(&header))
	}
	check(t, w.Close())
	return &out
}

// image is a root in the making: a flattened folder, or a stack of layers.
type image struct {
	t       *testing.T
	stacked bool
	// home holds all of the image's folders, and stands alone in its parent.
	home   string
	layers []string
}

func newImage(t *testing.T, stacked bool) *image {
	i := &image{t: t, stacked: stacked, home: filepath.Join(t.TempDir(), "root")}
	check(t, os.Mkdir(i.home, 0o755))
	if stacked {
		hosttest.Need(t, CanStack(i.home))
	}
	return i
}

// bothWays runs a test on a flattened image and on a stacked one.
func bothWays(t *testing.T, name string, test func(*testing.T, *image)) {
	t.Run(name+"/flattened", func(t *testing.T) { test(t, newImage(t, false)) })
	t.Run(name+"/stacked", func(t *testing.T) { test(t, newImage(t, true)) })
}

func (i *image) change(do func(Tree) error) error {
	if !i.stacked {
		return do(Tree{Dir: i.home})
	}
	overlay := Overlay{Lower: i.layers, Upper: filepath.Join(i.home, strconv.Itoa(len(i.layers))), Scratch: i.home}
	check(i.t, MakeTop(overlay.Upper))
	i.layers = append(i.layers, overlay.Upper)
	return overlay.Mount(func(root string) error { return do(Tree{Dir: root, KeepOwners: true}) })
}

func (i *image) apply(layer io.Reader) error {
	return i.change(func(tree Tree) error { return tree.Apply(i.t.Context(), layer) })
}

// tree returns a copy of the whole tree, which the test's own thread can see.
func (i *image) tree() string {
	if !i.stacked {
		return i.home
	}
	dir := filepath.Join(i.t.TempDir(), "copy")
	check(i.t, Overlay{Lower: i.layers, Scratch: i.home}.Mount(func(root string) error {
		return exec.Command("cp", "-a", root, dir).Run()
	}))
	return dir
}

// describe gives a file's mode and owners as "-rw-r--r-- 0:0".
func describe(t *testing.T, path string) string {
	t.Helper()
	info, err := os.Lstat(path)
	check(t, err)
	stat := info.Sys().(*syscall.Stat_t)
	return fmt.Sprintf("%v %d:%d", info.Mode(), stat.Uid, stat.Gid)
}

func wantDescriptions(t *testing.T, dir string, want map[string]string) {
	t.Helper()
	for name, description := range want {
		if got := describe(t, filepath.Join(dir, name)); got != description {
			t.Errorf("%s is %s, want %s", name, got, description)
		}
	}
}

func attribute(path, name string) string {
	value := make([]byte, 64)
	size, _ := unix.Lgetxattr(path, name, value)
	return string(value[:max(size, 0)])
}

// files returns the text of each regular file under dir.
func files(t *testing.T, dir string) map[string]string {
	t.Helper()
	found := map[string]string{}
	check(t, fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.Type().IsRegular() {
			return err
		}
		text, err := os.ReadFile(filepath.Join(dir, name))
		found[name] = string(text)
		return err
	}))
	return found
}

func TestLayersStack(t *testing.T) {
	for name, c := range map[string]struct {
		lower, upper []string
		want         map[string]string
	}{
		"whiteout":                      {[]string{"a=1", "d/b=2", "c=3"}, []string{".wh.a", ".wh.d", ".wh.absent"}, map[string]string{"c": "3"}},
		"whiteout spares its own layer": {[]string{"d/old=1"}, []string{"d/new=2", ".wh.d"}, map[string]string{"d/new": "2"}},
		"opaque, wherever it stands": {[]string{"d/old=1", "d/sub/old=2"}, []string{"d/sub/new=3", "d/.wh..wh..opq", "d/late=4"},
			map[string]string{"d/sub/new": "3", "d/late": "4"}},
		"whiteout of a link spares its target": {[]string{"d/a=1", "l->d"}, []string{".wh.l"}, map[string]string{"d/a": "1"}},
		"file and folder swap":                 {[]string{"a=1", "b/c=2"}, []string{"a/", "a/x=3", "b=4"}, map[string]string{"a/x": "3", "b": "4"}},
		"hard link outlives its source":        {[]string{"a=1", "b=>a", "c=>/a"}, []string{".wh.a", "c=2"}, map[string]string{"b": "1", "c": "2"}},
		"hard link to a lower layer":           {[]string{"usr/a=1", "l->usr"}, []string{"b=>l/a"}, map[string]string{"usr/a": "1", "b": "1"}},
		"opaque root":                          {[]string{"a=1"}, []string{"b=2", ".wh..wh..opq"}, map[string]string{"b": "2"}},
		"folder over a link":                   {[]string{"d/a=1", "l->d"}, []string{"l/", "l/.wh..wh..opq", "l/b=2"}, map[string]string{"d/a": "1", "l/b": "2"}},
		"folder made again":                    {[]string{"d/a=1"}, []string{".wh.d", "d/", "d/b=2"}, map[string]string{"d/b": "2"}},
		"whiteout under a file":                {[]string{"d/a=1"}, []string{"d=2", "d/.wh.a"}, map[string]string{"d": "2"}},
		"unlisted folder over a file":          {[]string{"d=1"}, []string{"d/a=2"}, map[string]string{"d/a": "2"}},
		"through links, as in a chroot": {[]string{"usr/lib/", "lib->/usr/lib", "up->../../usr"}, []string{"lib/a=1", "up/b=2", "/c=3"},
			map[string]string{"usr/lib/a": "1", "usr/b": "2", "c": "3"}},
	} {
		bothWays(t, name, func(t *testing.T, i *image) {
			check(t, i.apply(pack(t, c.lower...)))
			check(t, i.apply(pack(t, c.upper...)))
			if got := files(t, i.tree()); !maps.Equal(got, c.want) {
				t.Errorf("got %v, want %v", got, c.want)
			}
		})
	}
}

func TestNoEntryReachesOutsideTheRoot(t *testing.T) {
	for name, c := range map[string]struct {
		entries []string
		refused bool
	}{
		"dot-dot":                   {[]string{"../victim=x"}, true},
		"hidden dot-dot":            {[]string{"a/../../victim=x"}, true},
		"dot-dot from the root":     {[]string{"/a/../../victim=x"}, false},
		"hard link":                 {[]string{"l=>../victim"}, true},
		"hard link through a link":  {[]string{"out->OUTSIDE", "l=>out/victim"}, true},
		"whiteout of the parent":    {[]string{".wh..."}, true},
		"loop":                      {[]string{"a->b", "b->a", "a/victim=x"}, true},
		"absolute link":             {[]string{"out->OUTSIDE", "out/victim=x"}, false},
		"relative link":             {[]string{"out->..", "out/victim=x"}, false},
		"write over a link":         {[]string{"l->../victim", "l=x"}, false},
		"whiteout through a link":   {[]string{"out->..", "out/.wh.victim", "out/.wh..wh..opq"}, false},
		"linked sudo rules":         {[]string{"etc/sudoers.d->OUTSIDE", "etc/shadow->OUTSIDE/victim"}, false},
		"folder turned into a link": {[]string{"a/b/c=x", "a->OUTSIDE"}, false},
		"linked mount points":       {[]string{"etc/passwd->OUTSIDE/victim", "etc/hosts->../../victim", "home->..", "tmp->OUTSIDE"}, false},
	} {
		bothWays(t, name, func(t *testing.T, i *image) {
			outside := filepath.Dir(i.home)
			check(t, os.WriteFile(filepath.Join(outside, "victim"), []byte("a:b:untouched"), 0o600))
			var entries []string
			for _, entry := range c.entries {
				entries = append(entries, strings.ReplaceAll(entry, "OUTSIDE", outside))
			}
			if err := i.apply(pack(t, entries...)); (err != nil) != c.refused {
				t.Errorf("Apply returned %v; want a refusal: %v", err, c.refused)
			}
			check(t, i.change(Tree.Finish))
			all := files(t, outside)
			if entries, _ := os.ReadDir(outside); len(entries) != 2 || all["victim"] != "a:b:untouched" {
				t.Errorf("the outside changed: %v, %q", entries, all["victim"])
			}
			for name, text := range files(t, i.home) {
				if strings.Contains(text, "untouched") {
					t.Errorf("%s holds a file from outside", name)
				}
			}
		})
	}
}

func TestFlattenedFilesLosePrivileges(t *testing.T) {
	defer syscall.Umask(syscall.Umask(0o077))
	i := newImage(t, false)
	check(t, i.apply(pack(t, "bin/", "bin/su=x", "unlisted/a=x")))
	me := fmt.Sprintf(" %d:%d", os.Geteuid(), os.Getegid())
	wantDescriptions(t, i.tree(), map[string]string{"bin": "drwxr-xr-x" + me, "bin/su": "-rwxr-xr-x" + me, "unlisted": "drwxr-xr-x" + me})
}

func TestFilesAndFoldersKeepTheirTimes(t *testing.T) {
	bothWays(t, "times", func(t *testing.T, i *image) {
		check(t, i.apply(pack(t, "etc/", "added/", "added/a=x", "removed/", "removed/a=x")))
		check(t, i.apply(pack(t, "added/b=x", "removed/.wh.a")))
		check(t, i.change(Tree.Finish))
		dir := i.tree()
		for _, name := range []string{"etc", "added", "added/a", "added/b", "removed"} {
			if info, err := os.Lstat(filepath.Join(dir, name)); err != nil || !info.ModTime().Equal(packed) {
				t.Errorf("%s lost its time: %v", name, err)
			}
		}
	})
}

func TestLayersBringNoDeviceAndNoOverlayAttribute(t *testing.T) {
	bothWays(t, "layer", func(t *testing.T, i *image) {
		check(t, i.apply(pack(t, "d/a=1")))
		forged := map[string]string{}
		for _, name := range []string{"trusted.overlay.opaque", "user.overlay.opaque", "trusted.overlay.redirect", "security.selinux"} {
			forged["SCHILY.xattr."+name] = "y"
		}
		check(t, i.apply(headers(t,
			tar.Header{Name: "d/", Typeflag: tar.TypeDir, Mode: 0o755, PAXRecords: forged},
			tar.Header{Name: "disk", Typeflag: tar.TypeBlock, Devmajor: 8},
			tar.Header{Name: "tty", Typeflag: tar.TypeChar, Devmajor: 5},
			tar.Header{Name: "pipe", Typeflag: tar.TypeFifo})))
		check(t, filepath.Walk(i.home, func(path string, info fs.FileInfo, err error) error {
			if err == nil && !info.IsDir() && !info.Mode().IsRegular() {
				t.Errorf("%s is %v", path, info.Mode())
			}
			for key := range forged {
				if name := strings.TrimPrefix(key, "SCHILY.xattr."); attribute(path, name) == "y" {
					t.Errorf("%s has %s", path, name)
				}
			}
			return err
		}))
	})
}

func TestLayersKeepOwnersModesAndCapabilities(t *testing.T) {
	defer syscall.Umask(syscall.Umask(0o077))
	netRaw := "\x01\x00\x00\x02\x00\x20" + strings.Repeat("\x00", 14)
	i := newImage(t, true)
	check(t, i.apply(headers(t,
		tar.Header{Name: "./", Typeflag: tar.TypeDir, Mode: 0o700, Uid: 5},
		tar.Header{Name: "mail/", Typeflag: tar.TypeDir, Mode: 0o2750, Uid: 8, Gid: 9},
		tar.Header{Name: "su", Mode: 0o4755},
		tar.Header{Name: "far", Mode: 0o6750, Uid: 100000, Gid: 65535},
		tar.Header{Name: "ping", Mode: 0o755, PAXRecords: map[string]string{"SCHILY.xattr.security.capability": netRaw, "SCHILY.xattr.user.note": "kept"}},
		tar.Header{Name: "ping4", Typeflag: tar.TypeLink, Linkname: "ping"},
		tar.Header{Name: "link", Typeflag: tar.TypeSymlink, Linkname: "su", Uid: 7, Gid: 7})))
	check(t, i.apply(headers(t,
		tar.Header{Name: "mail/box", Mode: 0o600, Uid: 1000, Gid: 9},
		tar.Header{Name: "su2", Typeflag: tar.TypeLink, Linkname: "su"})))

	dir := i.tree()
	wantDescriptions(t, dir, map[string]string{
		".": "drwxr-xr-x 0:0", "mail": "dgrwxr-x--- 8:9", "mail/box": "-rw------- 1000:9", "link": "Lrwxrwxrwx 7:7",
		"su": "urwxr-xr-x 0:0", "su2": "urwxr-xr-x 0:0", "ping4": "-rwxr-xr-x 0:0", "far": "-rwxr-x--- 65534:65534",
	})
	if ping := filepath.Join(i.layers[0], "ping"); attribute(ping, "security.capability") != netRaw || attribute(ping, "user.note") != "kept" {
		t.Error("ping lost an attribute")
	}
	for name, other := range map[string]string{"ping": "ping4", "su": "su2"} {
		a, _ := os.Stat(filepath.Join(dir, name))
		if b, _ := os.Stat(filepath.Join(dir, other)); !os.SameFile(a, b) {
			t.Errorf("%s and %s are two files", name, other)
		}
	}
}

func TestFinishAddsTheUserAndMountPoints(t *testing.T) {
	bothWays(t, "finish", func(t *testing.T, i *image) {
		check(t, i.apply(pack(t, "etc/passwd=root:x:0:0::/:/bin/sh\nnode:x:1000:1000::/:/bin/sh\nuser:x:5:5::/:/bin/sh", "tmp->/var/tmp", "proc/")))
		check(t, i.change(Tree.Finish))
		dir := i.home
		if i.stacked {
			dir = i.layers[1] // the last layer has all of this by itself
		}
		got := files(t, dir)
		want := "root:x:0:0::/:/bin/sh\nuser:x:1000:1000::/home/user:/bin/sh\n"
		if i.stacked {
			want += "node:x:1000:1000::/:/bin/sh\n"
		}
		if got["etc/passwd"] != want {
			t.Errorf("passwd is %q, want %q", got["etc/passwd"], want)
		}
		if want := "root:x:0:\nuser:x:1000:\n"; got["etc/group"] != want {
			t.Errorf("group is %q, want %q", got["etc/group"], want)
		}
		if _, ok := got["etc/sudoers.d/sandfleet"]; ok != i.stacked || got["etc/shadow"] != "" {
			t.Errorf("got %v", got)
		}
		for _, name := range mountPoints {
			if !isDir(filepath.Join(dir, name)) {
				t.Errorf("%s is not a folder", name)
			}
		}
	})
}

func TestFinishLetsTheUserSudo(t *testing.T) {
	i := newImage(t, true)
	check(t, i.apply(headers(t,
		tar.Header{Name: "etc/shadow", Mode: 0o640, Gid: 42},
		tar.Header{Name: "etc/gshadow", Mode: 0o640, Gid: 42},
		tar.Header{Name: "run/", Typeflag: tar.TypeDir, Mode: 0o775, Gid: 3},
		tar.Header{Name: "home/user/", Typeflag: tar.TypeDir, Mode: 0o700, Uid: 5})))
	check(t, i.change(Tree.Finish))
	wantDescriptions(t, i.layers[1], map[string]string{
		"etc/shadow": "-rw-r----- 0:42", "etc/passwd": "-rw-r--r-- 0:0", "etc/sudoers.d/sandfleet": "-r--r----- 0:0",
		"run": "drwxrwxr-x 0:3", "home/user": "drwx------ 1000:1000", "tmp": "dtrwxrwxrwx 0:0",
	})
	if got := files(t, i.layers[1]); got["etc/shadow"] != "user:*:::::::\n" || got["etc/gshadow"] != "user:*::\n" {
		t.Errorf("got %v", got)
	}
}

func TestPackedChangesApplyToTheSameTree(t *testing.T) {
	lower := []string{"kept=1", "gone=2", "d/old=3", "dangling->absent"}
	first, second := newImage(t, true), newImage(t, true)
	check(t, first.apply(pack(t, lower...)))
	check(t, first.apply(pack(t, ".wh.gone", ".wh.dangling", ".wh.d", "d/new=4", "link=>d/new")))
	var changes bytes.Buffer
	check(t, Overlay{Upper: first.layers[1]}.Pack(t.Context(), &changes))

	check(t, second.apply(pack(t, lower...)))
	check(t, second.apply(&changes))
	dir := second.tree()
	if got, want := files(t, dir), map[string]string{"kept": "1", "d/new": "4", "link": "4"}; !maps.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
	if _, err := os.Lstat(filepath.Join(dir, "dangling")); err == nil {
		t.Error("a deleted link is back")
	}
}
