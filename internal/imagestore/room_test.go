package imagestore

import (
	"archive/tar"
	"bytes"
	"errors"
	"io"
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/sandfleet/sandfleet/internal/filetree"
	"github.com/sandfleet/sandfleet/internal/snapshot/snapshottest"
)

func TestAnImageKnowsWhatASmallLayerUnpacksTo(t *testing.T) {
	s := Store{Snapshots: snapshottest.New(t), Scope: scope}
	lower, data := layerOf(t, "last")
	var link bytes.Buffer
	w := tar.NewWriter(&link)
	must(t, errors.Join(w.WriteHeader(&tar.Header{Typeflag: tar.TypeLink, Name: "link", Linkname: "zeros"}), w.Close()))
	_, err1 := s.PutLayer(t.Context(), lower, bytes.NewReader(data))
	upper, err2 := s.PutLayer(t.Context(), v1.Hash{}, &link)
	must(t, errors.Join(err1, err2))
	stored, err := s.PutImage(t.Context(), configOf(nil, lower, upper), nil)
	must(t, err)

	image, err1 := s.Image(t.Context(), stored.Digest)
	layer, err2 := s.Layer(t.Context(), upper)
	must(t, errors.Join(err1, err2))
	if room := image.Room(layer); room < 3<<20 || room > 4<<20 {
		t.Errorf("a link to 3 MiB takes %d bytes", room)
	}
}

// A guest's kernel could send the same account file over and over.
func TestEditsAreBounded(t *testing.T) {
	s, large := Store{Snapshots: snapshottest.New(t), Scope: scope}, make([]byte, mostEditBytes/2)
	_, err := s.PutChanges(t.Context(), session(t, s, tar.Header{Name: "a"}, tar.Header{Name: "a"}, tar.Header{Name: "a"}),
		func(*tar.Header, io.Reader) (*Edit, error) { return &Edit{With: large}, nil })
	if !errors.Is(err, filetree.ErrUnusable) {
		t.Errorf("got %v", err)
	}
}
