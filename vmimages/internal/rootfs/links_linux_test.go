package rootfs

import (
	"maps"
	"os"
	"path/filepath"
	"testing"
)

func TestALinkToALinkReadsNoneOfTheHosts(t *testing.T) {
	bothWays(t, "chain", func(t *testing.T, i *image) {
		outside := t.TempDir()
		check(t, os.Symlink("/marker", outside+"/private"))
		check(t, i.apply(pack(t, "first->second", "second->"+outside, "first/private/file=x")))
		if got, want := files(t, i.tree()), map[string]string{outside[1:] + "/private/file": "x"}; !maps.Equal(got, want) {
			t.Errorf("got %v, want %v", got, want)
		}
	})
	bothWays(t, "in place of a folder", func(t *testing.T, i *image) {
		outside := t.TempDir()
		check(t, os.Symlink("/marker", outside+"/private"))
		check(t, i.apply(pack(t, "marker/unlisted=x", "first/", "first/private/", "first->second", "second->"+outside)))
		if info, err := os.Stat(filepath.Join(i.tree(), "marker")); err != nil || info.ModTime().Equal(packed) {
			t.Errorf("the host's link led a folder's time to /marker: %v", err)
		}
	})
}

// The dispatcher bounds an image by where Linux would put its files.
func TestDotDotFollowsTheLinkBeforeIt(t *testing.T) {
	bothWays(t, "dot-dot", func(t *testing.T, i *image) {
		check(t, i.apply(pack(t, "a/b/", "deep->a/b", "up->deep/..", "up/file=x")))
		if got := files(t, i.tree()); !maps.Equal(got, map[string]string{"a/file": "x"}) {
			t.Errorf("got %v", got)
		}
	})
}
