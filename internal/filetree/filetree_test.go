package filetree

import (
	"archive/tar"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"reflect"
	"strings"
	"testing"
	"testing/iotest"
	"time"
)

// pack takes "folder/", "file=content", "program*", "link->target", "hard=>target" and "pipe|".
func pack(t *testing.T, edit func(*tar.Header), entries ...string) []byte {
	t.Helper()
	var out bytes.Buffer
	w := tar.NewWriter(&out)
	for _, e := range entries {
		h, content := &tar.Header{Typeflag: tar.TypeReg, Mode: 0o644}, ""
		var ok bool
		if h.Name, h.Linkname, ok = strings.Cut(e, "->"); ok {
			h.Typeflag = tar.TypeSymlink
		} else if h.Name, h.Linkname, ok = strings.Cut(e, "=>"); ok {
			h.Typeflag = tar.TypeLink
		} else if h.Name, ok = strings.CutSuffix(e, "|"); ok {
			h.Typeflag = tar.TypeFifo
		} else if h.Name, ok = strings.CutSuffix(e, "*"); ok {
			h.Mode = 0o755
		} else if strings.HasSuffix(e, "/") {
			h.Typeflag = tar.TypeDir
		} else {
			h.Name, content, _ = strings.Cut(e, "=")
		}
		if h.Size = int64(len(content)); edit != nil {
			edit(h)
		}
		must(t, w.WriteHeader(h))
		_, err := io.WriteString(w, content)
		must(t, err)
	}
	must(t, w.Close())
	return out.Bytes()
}

type memory struct {
	tar, index []byte
	opened     int
}

func (m *memory) OpenIndex(context.Context) (io.ReadCloser, error) {
	return io.NopCloser(bytes.NewReader(m.index)), nil
}

func (m *memory) OpenAt(_ context.Context, offset int64) (io.ReadCloser, error) {
	m.opened++
	return io.NopCloser(bytes.NewReader(m.tar[offset:])), nil
}

func indexed(t *testing.T, data []byte) *memory {
	t.Helper()
	var index bytes.Buffer
	must(t, WriteIndex(&index, bytes.NewReader(data)))
	return &memory{tar: data, index: index.Bytes()}
}

// merged takes the entries of each layer with spaces between them.
func merged(t *testing.T, layers ...string) *Tree {
	t.Helper()
	var all []Layer
	for _, entries := range layers {
		all = append(all, indexed(t, pack(t, nil, strings.Fields(entries)...)))
	}
	tree, err := Merge(t.Context(), all...)
	must(t, err)
	return tree
}

// written returns what a selection writes, as pack takes it.
func written(t *testing.T, s *Selection) map[string]bool {
	t.Helper()
	var out bytes.Buffer
	w := tar.NewWriter(&out)
	must(t, errors.Join(s.WriteTar(t.Context(), w, func(*tar.Header) {}), w.Close()))
	got, seen := map[string]bool{}, map[string]bool{}
	for r := tar.NewReader(&out); ; {
		h, err := r.Next()
		if errors.Is(err, io.EOF) {
			return got
		}
		must(t, err)
		content, err := io.ReadAll(r)
		must(t, err)
		if seen[h.Name] = true; h.Typeflag == tar.TypeLink && !seen[h.Linkname] {
			t.Errorf("%s comes before %s", h.Name, h.Linkname)
		}
		mark := map[byte]string{tar.TypeDir: "/", tar.TypeReg: "=", tar.TypeSymlink: "->", tar.TypeLink: "=>"}[h.Typeflag]
		got[h.Name+mark+h.Linkname+string(content)] = true
	}
}

func set(entries string) map[string]bool {
	all := map[string]bool{}
	for e := range strings.FieldsSeq(entries) {
		all[e] = true
	}
	return all
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

func TestLayersMergeAsTheyUnpack(t *testing.T) {
	long := strings.Repeat("n", 200) + "\xff"
	for name, c := range map[string]struct{ lower, upper, want string }{
		"a later file wins":                  {"./a=1 /b=1", "a=2", "a=2 b=1"},
		"folders join":                       {"d/a=1", "d/ d/b=2", "d/ d/a=1 d/b=2"},
		"a file replaces a folder":           {"d/a=1", "d=2", "d=2"},
		"a folder replaces a file":           {"d=1", "d/a=2", "d/ d/a=2"},
		"a whiteout":                         {"d/a=1 b=1", ".wh.d x/.wh.y", "b=1"},
		"whiteouts spare their layer":        {"d/e/a=1 d/b=1", "d/e/c=2 d/.wh..wh..opq", "d/ d/e/ d/e/c=2"},
		"writing through links":              {"usr/lib/ lib->/usr/lib up->../../usr", "lib/a=2 up/b=2", "usr/ usr/lib/ usr/lib/a=2 usr/b=2 lib->/usr/lib up->../../usr"},
		"an opaque folder replaces a link":   {"usr/a=1 lib->usr", "lib/ lib/.wh..wh..opq", "usr/ usr/a=1 lib/"},
		"a hard link outlives the first one": {"a=1 b=>a c=>/a", "a=2", "a=2 b=1 c=>b"},
		"a pipe leaves nothing":              {"a=1", "a|", ""},
		"names are bytes":                    {long + "=1 z=2", "", long + "=1 z=2"},
	} {
		s := merged(t, c.lower, c.upper).Select()
		must(t, s.Add("/", ".", nil))
		equal(t, name, written(t, s), set(c.want))
	}
}

func TestLookingUp(t *testing.T) {
	tree := merged(t, "bin->usr/bin usr/bin/python3->./python3.11 usr/bin/python3.11* usr/bin/text=hello loop->loop")
	for name, want := range map[string]bool{"/bin/python3": true, "bin/../bin/python3": true, "/bin/text": false, "/bin": false, "/loop": false, "/none": false} {
		equal(t, name, tree.Executable(name), want)
	}
	equal(t, "folders", []bool{tree.IsFolder("bin"), tree.IsFolder("/"), tree.IsFolder("bin/text")}, []bool{true, true, false})
	for pattern, want := range map[string][]string{"b?n/py*": {"/bin/python3", "/bin/python3.11"}, "../usr/": {"/usr"}, "*.go": nil} {
		got, err := tree.Glob(pattern)
		must(t, err)
		equal(t, pattern, got, want)
	}
	_, err := tree.Glob("none")
	equal(t, "a missing name", errors.Is(err, fs.ErrNotExist), true)

	file, err := tree.Open(t.Context(), "bin/text")
	must(t, err)
	defer file.Close()
	must(t, iotest.TestReader(file, []byte("hello")))
}

func TestAPatternThroughLoopsEnds(t *testing.T) {
	_, err := merged(t, "a->. b->. c->. d->. e->. f->. g->. h->.").Glob(strings.Repeat("*/", 20))
	equal(t, "refused", strings.Contains(fmt.Sprint(err), "too many files"), true)
}

func TestSelecting(t *testing.T) {
	tree := merged(t, "src/a.go=1 src/out/a.o=2 src/out/keep=3 src/l->../top top=4 alias->src more/a.go=5")
	s := tree.Select()
	must(t, errors.Join(s.Add("alias", "to", []string{"out", "!out/keep"}), s.Add("more", "to", nil), s.Add("src/l", "../one", nil), s.Add("top", "two", []string{"t*"})))
	equal(t, "the selection", written(t, s), set("to/ to/a.go=5 to/out/ to/out/keep=3 to/l->../top one=4"))
	equal(t, "a file as the top", s.Add("top", ".", nil) != nil, true)
}

func TestOnePassReadsManyFiles(t *testing.T) {
	var entries []string
	for i := range 500 {
		entries = append(entries, fmt.Sprintf("%d/%d=%d", i%7, 1000-i, i))
	}
	layer := indexed(t, pack(t, nil, entries...))
	tree, err := Merge(t.Context(), layer)
	must(t, err)
	s := tree.Select()
	must(t, s.Add("/", ".", []string{"3"}))
	equal(t, "entries and passes", []int{len(written(t, s)), layer.opened}, []int{500 - 71 + 6, 1})
}

func TestTheSumIgnoresOnlyTimesAndOrder(t *testing.T) {
	sum := func(edit func(*tar.Header), entries ...string) [32]byte {
		tree, err := Merge(t.Context(), indexed(t, pack(t, edit, entries...)))
		must(t, err)
		s := tree.Select()
		must(t, s.Add("/", ".", nil))
		return s.Sum()
	}
	plain := sum(nil, "a=1", "b->c")
	equal(t, "later and reversed", sum(func(h *tar.Header) { h.ModTime = time.Now() }, "b->c", "a=1"), plain)
	for name, other := range map[string][32]byte{
		"content": sum(nil, "a=2", "b->c"), "name": sum(nil, "A=1", "b->c"), "target": sum(nil, "a=1", "b->d"),
		"mode":      sum(func(h *tar.Header) { h.Mode = 0o600 }, "a=1", "b->c"),
		"owner":     sum(func(h *tar.Header) { h.Uid = 7 }, "a=1", "b->c"),
		"attribute": sum(func(h *tar.Header) { h.PAXRecords = map[string]string{"SCHILY.xattr.user.a": "b"} }, "a=1", "b->c"),
	} {
		equal(t, "another "+name, other == plain, false)
	}
}

func TestUnusableLayers(t *testing.T) {
	var huge bytes.Buffer
	must(t, tar.NewWriter(&huge).WriteHeader(&tar.Header{Name: "a", Size: MaxBytes + 1}))
	for _, c := range []struct {
		data []byte
		says string
	}{
		{pack(t, nil, "a/../../b=1"), "outside"},
		{pack(t, nil, "a=>../b"), "outside"},
		{pack(t, nil, "a/.wh..."), "whiteout"},
		{pack(t, nil, strings.Repeat("a/", 2100)), "4095 bytes"},
		{pack(t, nil, "a=123")[:514], "unexpected EOF"},
		{[]byte(strings.Repeat("no tar ", 100)), "uncompressed tar"},
		{huge.Bytes(), "32 GiB"},
	} {
		if err := WriteIndex(io.Discard, bytes.NewReader(c.data)); !errors.Is(err, ErrUnusable) || !strings.Contains(err.Error(), c.says) {
			t.Errorf("got %v, want %q", err, c.says)
		}
	}
	for _, entries := range []string{"a=>missing", "d/ a=>d", "l->l l/a=1"} {
		_, err := Merge(t.Context(), indexed(t, pack(t, nil, strings.Fields(entries)...)))
		equal(t, entries, errors.Is(err, ErrUnusable), true)
	}
	err := WriteIndex(io.Discard, iotest.ErrReader(fs.ErrClosed))
	equal(t, "a source that fails is to blame", errors.Is(err, fs.ErrClosed) && !errors.Is(err, ErrUnusable), true)
}
