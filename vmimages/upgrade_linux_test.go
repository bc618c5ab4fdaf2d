package vmimages_test

import (
	"fmt"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/sandfleet/sandfleet/internal/hosttest"
	"github.com/sandfleet/sandfleet/vmimages"
	"github.com/sandfleet/sandfleet/vmimages/guestos"
	"github.com/sandfleet/sandfleet/vmimages/internal/rootfs"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// oldStore opens a copy of a store that commit 90b6d29 wrote. Its one image,
// tiny, has two layers, with a setuid program, a private folder of uid 7, a
// whiteout, a file written through a link and a hard link to the lower layer.
func oldStore(t *testing.T) (*vmimages.Store, vmimages.Image) {
	dir := t.TempDir()
	check(t, exec.Command("tar", "-C", dir, "-xpzf", "testdata/store-v1.tar.gz").Run())
	t.Setenv(vmimages.StoreEnv, dir)
	store, err := vmimages.OpenStore()
	check(t, err)
	image, err := store.Get("tiny")
	check(t, err)
	return store, image
}

// tree describes every entry under root by its mode and its text or target.
func tree(t *testing.T, root string) map[string]string {
	found := map[string]string{}
	check(t, filepath.Walk(root, func(path string, info fs.FileInfo, err error) error {
		if err != nil {
			return err
		}
		text, _ := os.ReadFile(path)
		target, _ := os.Readlink(path)
		found[path[len(root):]] = fmt.Sprintf("%v %s%s", info.Mode()&^fs.ModeSetgid, text, target)
		return nil
	}))
	return found
}

var inodeLine = regexp.MustCompile(`(?s)Mode: +(\d+).*User: +(\d+) +Group: +(\d+)`)

// onDisk gives the mode and the owners of a file on an image's disk, as "0644 0:0".
func onDisk(t *testing.T, store *vmimages.Store, image vmimages.Image, name string) string {
	t.Helper()
	_, err := os.Stat("/sbin/debugfs")
	hosttest.Need(t, err)
	disk, err := guestos.Disk(t.Context(), store, image)
	check(t, err)
	out, err := exec.Command("/sbin/debugfs", "-R", "stat "+name, disk).Output()
	check(t, err)
	if m := inodeLine.FindStringSubmatch(string(out)); m != nil {
		return m[1] + " " + m[2] + ":" + m[3]
	}
	return "absent"
}

func TestAStoreOfFormat1OpensWhole(t *testing.T) {
	store, image := oldStore(t)
	images, err := store.List()
	check(t, err)
	if len(images) != 1 || images[0].Digest != image.Digest || image.KeepsOwners ||
		image.Digest != "sha256:b38b9200017b813e42875ecefb81ff2425ac61e40128c0c103f6cc6ed527122e" ||
		image.ID != "sha256:717e8941af3b8394eb5af607c22ef3069af9ccdf527c702399e969296616018a" {
		t.Fatalf("got %+v", images)
	}
	if _, diffIDs, _, err := store.Content(image); err != nil || len(diffIDs) != 2 {
		t.Errorf("its content has the layers %v: %v", diffIDs, err)
	}
	written := filepath.Join(store.Dir(), "derived", "root1-"+strings.Replace(image.ID, ":", "-", 1))
	want := tree(t, written)
	if want["/private/key"] != "-rw-r--r-- key\n" || want["/usr/bin/su"] != "-rwxr-xr-x su\n" {
		t.Fatalf("the old root is %v", want)
	}
	if deleted, err := store.Prune(t.Context()); err != nil || len(deleted) > 0 {
		t.Errorf("Prune deleted %v: %v", deleted, err)
	}

	for _, when := range []string{"as it was written", "unpacked again"} {
		root, err := store.Root(t.Context(), image)
		check(t, err)
		layers, err := store.Layers(t.Context(), image)
		check(t, err)
		if got := tree(t, root); root != written || !slices.Equal(layers, []string{root}) || !maps.Equal(got, want) {
			t.Errorf("%s: the layers are %v, and the root %s is\n%v\nwant\n%v", when, layers, root, got, want)
		}
		check(t, os.RemoveAll(root))
	}

	if got := onDisk(t, store, image, "/usr/bin/su"); !strings.HasPrefix(got, "0755 ") {
		t.Errorf("su is %s on the disk", got)
	}
	if deleted, err := store.Prune(t.Context()); err != nil || len(deleted) > 0 {
		t.Errorf("Prune deleted %v: %v", deleted, err)
	}
}

// importAgain installs the image's own layers under today's rules.
func importAgain(t *testing.T, store *vmimages.Store, old vmimages.Image) vmimages.Image {
	hosttest.Need(t, rootfs.CanStack(t.TempDir()))
	if runtime.GOARCH != "amd64" {
		t.Skip("the old store's image is for amd64")
	}
	image, err := store.Import(t.Context(), store.Layout(old), vmimages.ImportOptions{Name: old.Name})
	check(t, err)
	return image
}

func TestImportingAgainUpgradesAnImage(t *testing.T) {
	store, old := oldStore(t)
	image := importAgain(t, store, old)
	if !image.KeepsOwners || image.ID != old.ID || image.Digest == old.Digest {
		t.Errorf("%+v became %+v", old, image)
	}
	for name, want := range map[string]string{
		"/": "0755 0:0", "/usr/bin/su": "04755 0:0", "/private": "0700 7:7", "/private/key": "0600 7:7", "/usr/lib/added": "0640 8:8",
		"/gone": "absent", "/home/user": "0755 1000:1000", "/tmp": "01777 0:0", "/etc/sudoers.d/sandfleet": "0440 0:0",
	} {
		if got := onDisk(t, store, image, name); got != want {
			t.Errorf("%s is %s on the disk, want %s", name, got, want)
		}
	}
	disk, err := guestos.Disk(t.Context(), store, image)
	check(t, err)
	if got := tree(t, filepath.Dir(disk)); !strings.HasPrefix(got[""], "drwx------") || !strings.HasPrefix(got["/root.ext4"], "-rw-r--r--") {
		t.Errorf("the disk is %.10s in a folder that is %.10s", got["/root.ext4"], got[""])
	}
	if deleted, err := store.Prune(t.Context()); err != nil || len(deleted) != 1 || !strings.HasPrefix(deleted[0], "root1-") {
		t.Errorf("Prune deleted %v, want only the flattened root: %v", deleted, err)
	}
}

func TestAnUpgradeSparesAWorkerOnTheOldImage(t *testing.T) {
	store, old := oldStore(t)
	onDisk(t, store, old, "/") // makes the disk, and holds the root
	importAgain(t, store, old)
	if deleted, err := store.Prune(t.Context()); err != nil || len(deleted) > 0 {
		t.Errorf("Prune deleted %v: %v", deleted, err)
	}
}
