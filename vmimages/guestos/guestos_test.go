package guestos

import (
	"bytes"
	"encoding/binary"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/cavaliergopher/cpio"
	"github.com/klauspost/compress/zstd"
)

// bzImage wraps a payload, after one setup sector, as the kernel's build does.
func bzImage(payload []byte) []byte {
	image := make([]byte, 1024)
	image[0x1f1] = 1
	copy(image[0x202:], "HdrS")
	binary.LittleEndian.PutUint32(image[0x24c:], uint32(len(payload)+4))
	return append(append(image, payload...), 0, 0, 0, 0)
}

func TestUnpackBzImage(t *testing.T) {
	encoder, _ := zstd.NewWriter(nil)
	whole := bzImage(encoder.EncodeAll([]byte("the kernel"), nil))
	if got, err := unpackBzImage(whole); err != nil || string(got) != "the kernel" {
		t.Errorf("got %q, %v", got, err)
	}
	for want, image := range map[string][]byte{
		"not a bzImage": []byte("#!/bin/sh"),
		"cut short":     whole[:len(whole)-8],
		"zstd":          bzImage([]byte("packed some other way")),
	} {
		if _, err := unpackBzImage(image); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error with %q", err, want)
		}
	}
}

func TestInitramfsListsEachFolderBeforeItsFiles(t *testing.T) {
	dir := t.TempDir()
	program, file := filepath.Join(dir, "program"), filepath.Join(dir, "initramfs")
	if err := os.WriteFile(program, []byte("code"), 0o600); err != nil {
		t.Fatal(err)
	}
	initramfs := Initramfs{Programs: map[string]string{"/a/b/init": program}, Data: map[string][]byte{"/a/config": []byte("{}")}}
	if err := initramfs.Write(file, Kernel{modules: dir}); err != nil {
		t.Fatal(err)
	}
	archive, _ := os.ReadFile(file)
	var got []string
	for reader := cpio.NewReader(bytes.NewReader(archive)); ; {
		header, err := reader.Next()
		if err != nil {
			break
		}
		content, _ := io.ReadAll(reader)
		got = append(got, header.Name+" "+header.FileInfo().Mode().String()+" "+string(content))
	}
	const want = "a drwxr-xr-x |a/b drwxr-xr-x |a/b/init -rwxr-xr-x code|a/config -rw-r--r-- {}"
	if strings.Join(got, "|") != want {
		t.Errorf("got %q", got)
	}
}

func TestMissingToolNamesItsPackage(t *testing.T) {
	_, err := tool{Package: "some-package"}.run(t.Context(), "sandfleet-no-such-tool")
	if err == nil || !strings.Contains(err.Error(), "install the some-package package") {
		t.Errorf("got %v", err)
	}
}
