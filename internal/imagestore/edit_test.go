package imagestore

import (
	"io"
	"slices"
	"strings"
	"testing"

	"github.com/sandfleet/sandfleet/internal/snapshot"
)

func TestChunksThatNoEditTouchesKeepTheirCuts(t *testing.T) {
	all := edits{{from: 0, to: 4}, {from: 5, to: 6, With: []byte("123")}, {from: 8, to: 9, Withdrawn: true}, {from: 14, to: 18}}.standing()
	edited, err := io.ReadAll(all.apply(strings.NewReader("aaaabBbbccccddddeeeeffff")))
	must(t, err)
	var pieces []string
	for _, chunk := range all.resize(slices.Repeat([]snapshot.Chunk{{Size: 4}}, 6)) {
		pieces, edited = append(pieces, string(edited[:chunk.Size])), edited[chunk.Size:]
	}
	if want := []string{"b123bb", "cccc", "dd", "ee", "ffff"}; !slices.Equal(pieces, want) || len(edited) > 0 {
		t.Errorf("got %q and then %q, want %q", pieces, edited, want)
	}
}
