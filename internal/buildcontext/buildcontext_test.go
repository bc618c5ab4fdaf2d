package buildcontext

import (
	"archive/tar"
	"bytes"
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/sandfleet/sandfleet/internal/filetree"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func folder(t *testing.T, files map[string]string) string {
	t.Helper()
	dir := t.TempDir()
	for name, text := range files {
		name = filepath.Join(dir, name)
		must(t, errors.Join(os.MkdirAll(filepath.Dir(name), 0o755), os.WriteFile(name, []byte(text), 0o644)))
	}
	return dir
}

func packed(t *testing.T, dir, dockerfile string) (entries []string) {
	t.Helper()
	ignored, err := Ignored(dir, filepath.Join(dir, dockerfile))
	must(t, err)
	var out bytes.Buffer
	must(t, Pack(&out, dir, ignored))
	for r := tar.NewReader(&out); ; {
		h, err := r.Next()
		if errors.Is(err, io.EOF) {
			return entries
		}
		must(t, err)
		content, err := io.ReadAll(r)
		must(t, err)
		entries = append(entries, h.Name+":"+h.Linkname+string(content))
	}
}

func TestIgnoredFilesStayBehindHoweverTheListWasSaved(t *testing.T) {
	const list = ".*\n# a comment\n\n/out/\n!out/keep\n**/*.pyc\n"
	for _, text := range []string{list, "\ufeff" + strings.ReplaceAll(list, "\n", "\r\n"), strings.ReplaceAll(list, "\n", " \r")} {
		dir := folder(t, map[string]string{IgnoreFile: text, ".env": "secret", "out/big": "1", "out/keep": "2", "src/a\xff.py": "3", "src/a.pyc": "4"})
		alias := filepath.Join(t.TempDir(), "alias")
		must(t, errors.Join(os.Symlink("/etc", dir+"/link"), syscall.Mkfifo(dir+"/pipe", 0o600), os.Symlink(dir, alias)))
		if got, want := packed(t, alias, "Dockerfile"), []string{"link:/etc", "out/keep:2", "src:", "src/a\xff.py:3"}; !slices.Equal(got, want) {
			t.Errorf("%q gave %q, want %q", text, got, want)
		}
	}
}

func TestADockerfilesOwnListComesFirst(t *testing.T) {
	dir := folder(t, map[string]string{IgnoreFile: "a", "test" + IgnoreFile: "b\n*ignore", "a": "1", "b": "2"})
	if got := packed(t, dir, "test"); !slices.Equal(got, []string{"a:1"}) {
		t.Errorf("got %q", got)
	}
}

func TestRefusals(t *testing.T) {
	dir := folder(t, map[string]string{IgnoreFile: "[", "huge": ""})
	if _, err := Ignored(dir, dir+"/Dockerfile"); err == nil || !strings.Contains(err.Error(), IgnoreFile) {
		t.Errorf("a bad pattern gave %v", err)
	}
	must(t, os.Truncate(dir+"/huge", filetree.MaxBytes+1))
	var out bytes.Buffer
	if err := Pack(&out, dir, nil); err == nil || !strings.Contains(err.Error(), "32 GiB") || out.Len() > 0 {
		t.Errorf("a huge folder gave %v after %d bytes", err, out.Len())
	}
}
