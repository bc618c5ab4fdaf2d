package filetree

import (
	"archive/tar"
	"bytes"
	"errors"
	"fmt"
	"strings"
	"testing"
)

func TestALayersRoomIncludesWhatAnOverlayCopies(t *testing.T) {
	large := "a/b/large=" + strings.Repeat("x", 10*diskBlock)
	tree := merged(t, "a/ a/b/ "+large+" same=>a/b/large", "link=>a/b/large", "a/b/one a/b/two", "a/b/.wh.one")
	equal(t, "room", tree.Room(), []int64{13 * diskBlock, 13 * diskBlock, 4 * diskBlock, 3 * diskBlock})
}

func TestSmallLayersCannotUnpackPastTheLimit(t *testing.T) {
	// To index so large a hole would take a minute.
	holes := indexed(t, pack(t, nil, "holes=x"))
	holes.index = bytes.Replace(holes.index, []byte(`"size":1,`), fmt.Appendf(nil, `"size":%d,`, int64(MaxBytes/2)), 1)
	link := indexed(t, pack(t, nil, "link=>holes"))
	_, err := Merge(t.Context(), holes)
	must(t, err)
	for _, layers := range [][]Layer{{holes, holes, holes}, {holes, link, link}} {
		if _, err := Merge(t.Context(), layers...); !errors.Is(err, ErrUnusable) || !strings.Contains(err.Error(), "32 GiB") {
			t.Errorf("got %v", err)
		}
	}
}

func TestLinksCannotMakePathsPassTheLimits(t *testing.T) {
	long := strings.Repeat(strings.Repeat("d", 199)+"/", 20)
	_, err := Merge(t.Context(), indexed(t, pack(t, nil, "in->"+long, "in/"+long+"file")))
	if !errors.Is(err, ErrUnusable) || !strings.Contains(err.Error(), "4095 bytes") {
		t.Errorf("a path that a link makes too long gave %v", err)
	}

	tree := merged(t, "in->"+long)
	tree.names = MaxNames - 100
	must(t, tree.add(entry{Name: []byte("in/file"), Type: tar.TypeReg}, 0))
	if tree.checkLimits() == nil {
		t.Error("a path counted for less than its length")
	}
}

func TestSelectionsShareTheLimits(t *testing.T) {
	tree := merged(t, "file")
	for _, first := range []*Selection{{tree: tree, root: newFolder(), entries: MaxEntries - 1}, {tree: tree, root: newFolder(), names: MaxNames - 5}} {
		must(t, first.Add("file", "file", nil))
		if err := first.Next().Add("file", "file", nil); err == nil {
			t.Error("a further selection had the limits to itself")
		}
	}
}
