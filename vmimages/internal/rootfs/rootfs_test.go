package rootfs

import (
	"archive/tar"
	"bytes"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"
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

func newTree(t *testing.T) (*Tree, string) {
	t.Helper()
	dir := filepath.Join(t.TempDir(), "root")
	check(t, os.Mkdir(dir, 0o755))
	tree, err := Open(dir)
	check(t, err)
	t.Cleanup(func() { tree.Close() })
	return tree, dir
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
		"through links, as in a chroot": {[]string{"usr/lib/", "lib->/usr/lib", "up->../../usr"}, []string{"lib/a=1", "up/b=2", "/c=3"},
			map[string]string{"usr/lib/a": "1", "usr/b": "2", "c": "3"}},
	} {
		t.Run(name, func(t *testing.T) {
			tree, dir := newTree(t)
			check(t, tree.Apply(pack(t, c.lower...)))
			check(t, tree.Apply(pack(t, c.upper...)))
			if got := files(t, dir); !maps.Equal(got, c.want) {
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
		"dot-dot":                  {[]string{"../victim=x"}, true},
		"hidden dot-dot":           {[]string{"/a/../../victim=x"}, true},
		"hard link":                {[]string{"l=>../victim"}, true},
		"hard link through a link": {[]string{"out->OUTSIDE", "l=>out/victim"}, true},
		"whiteout of the parent":   {[]string{".wh..."}, true},
		"loop":                     {[]string{"a->b", "b->a", "a/victim=x"}, true},
		"absolute link":            {[]string{"out->OUTSIDE", "out/victim=x"}, false},
		"relative link":            {[]string{"out->..", "out/victim=x"}, false},
		"write over a link":        {[]string{"l->../victim", "l=x"}, false},
		"whiteout through a link":  {[]string{"out->..", "out/.wh.victim", "out/.wh..wh..opq"}, false},
		"linked mount points":      {[]string{"etc/passwd->OUTSIDE/victim", "etc/hosts->../../victim", "home->..", "tmp->OUTSIDE"}, false},
	} {
		t.Run(name, func(t *testing.T) {
			tree, dir := newTree(t)
			outside := filepath.Dir(dir)
			check(t, os.WriteFile(filepath.Join(outside, "victim"), []byte("a:b:untouched"), 0o600))
			for i := range c.entries {
				c.entries[i] = strings.ReplaceAll(c.entries[i], "OUTSIDE", outside)
			}
			if err := tree.Apply(pack(t, c.entries...)); (err != nil) != c.refused {
				t.Errorf("Apply returned %v; want a refusal: %v", err, c.refused)
			}
			check(t, tree.Finish())
			all := files(t, outside)
			if entries, _ := os.ReadDir(outside); len(entries) != 2 || all["victim"] != "a:b:untouched" {
				t.Errorf("the outside changed: %v, %q", entries, all["victim"])
			}
			for name, text := range files(t, dir) {
				if strings.Contains(text, "untouched") {
					t.Errorf("%s holds a file from outside", name)
				}
			}
		})
	}
}

func TestFilesKeepTimesAndLosePrivileges(t *testing.T) {
	defer syscall.Umask(syscall.Umask(0o077))
	tree, dir := newTree(t)
	check(t, tree.Apply(pack(t, "bin/", "bin/su=x")))
	var device bytes.Buffer
	check(t, tar.NewWriter(&device).WriteHeader(&tar.Header{Name: "disk", Typeflag: tar.TypeBlock, Devmajor: 8}))
	check(t, tree.Apply(&device))
	check(t, tree.Finish())

	for name, mode := range map[string]fs.FileMode{"bin": fs.ModeDir | 0o755, "bin/su": 0o755} {
		info, err := os.Lstat(filepath.Join(dir, name))
		check(t, err)
		if info.Mode() != mode || !info.ModTime().Equal(packed) {
			t.Errorf("%s has mode %v and time %v, want %v and %v", name, info.Mode(), info.ModTime(), mode, packed)
		}
	}
	if _, err := os.Lstat(filepath.Join(dir, "disk")); err == nil {
		t.Error("a device was created")
	}
}

func TestFinishAddsTheUserAndMountPoints(t *testing.T) {
	tree, dir := newTree(t)
	check(t, tree.Apply(pack(t, "etc/passwd=root:x:0:0::/:/bin/sh\nnode:x:1000:1000::/:/bin/sh\nuser:x:5:5::/:/bin/sh", "tmp->/var/tmp")))
	check(t, tree.Finish())
	got := files(t, dir)
	if want := "root:x:0:0::/:/bin/sh\nuser:x:1000:1000::/home/user:/bin/sh\n"; got["etc/passwd"] != want {
		t.Errorf("passwd is %q, want %q", got["etc/passwd"], want)
	}
	if want := "root:x:0:\nuser:x:1000:\n"; got["etc/group"] != want {
		t.Errorf("group is %q, want %q", got["etc/group"], want)
	}
	for _, name := range mountPoints {
		if info, err := os.Lstat(filepath.Join(dir, name)); err != nil || !info.IsDir() {
			t.Errorf("%s is not a folder", name)
		}
	}
}
