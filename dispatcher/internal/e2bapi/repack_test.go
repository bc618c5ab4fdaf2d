package e2bapi

import (
	"archive/tar"
	"bytes"
	"io"
	"strings"
	"testing"
)

func TestAnUploadStaysInItsFolder(t *testing.T) {
	for want, entry := range map[string]tar.Header{
		`"../other/a" points outside`: {Name: "../other/a"},
		`"/a" points outside`:         {Name: "/a"},
		`"twin" points outside`:       {Name: "twin", Typeflag: tar.TypeLink, Linkname: "../other/a"},
		"marks a deletion":            {Name: "src/.wh.a"},
		"not a whole tar":             {Name: "cut", Size: 1},
	} {
		var upload bytes.Buffer
		if err := tar.NewWriter(&upload).WriteHeader(&entry); err != nil {
			t.Fatal(err)
		}
		if _, err := repack(io.Discard, &upload, "hash"); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
