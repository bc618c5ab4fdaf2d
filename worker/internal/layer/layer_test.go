package layer

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"context"
	"errors"
	"flag"
	"io"
	"os"
	"os/exec"
	"strings"
	"testing"
)

func TestEveryKindOfFileComesBack(t *testing.T) {
	h := newHost(t)
	b := h.box(64).withEveryKind()
	restored := h.restore(b.save(), 64)
	sameLines(t, restored.run("show()"), b.run("show()"))
	if stored := restored.save().StoredBytes; stored != 0 {
		t.Errorf("a snapshot of the copy stores %d bytes", stored)
	}
}

var update = flag.Bool("update", false, "write the golden layer; stored snapshots must still open, so keep the old one under another name")

func TestGoldenLayer(t *testing.T) {
	needRoot(t)
	const layerFile, listFile = "testdata/golden.tar.gz", "testdata/golden.txt"
	h := newHost(t)
	b := h.box(64).withEveryKind()
	exported := h.read(b.save())
	if *update {
		var packed bytes.Buffer
		w, _ := gzip.NewWriterLevel(&packed, gzip.BestCompression)
		_, err := w.Write(exported)
		must(t, errors.Join(err, w.Close(), os.WriteFile(layerFile, packed.Bytes(), 0o644), os.WriteFile(listFile, []byte(b.run("show()")), 0o644)))
	}
	golden := unpack(t, layerFile)
	if !bytes.Equal(exported, golden) {
		t.Error("the same files make another layer, which shares fewer chunks with stored ones")
	}
	want, err := os.ReadFile(listFile)
	must(t, err)
	restored := h.box(64)
	must(t, restored.apply(golden))
	sameLines(t, restored.run("show()"), string(want))
}

func unpack(t *testing.T, path string) []byte {
	packed, err := os.ReadFile(path)
	must(t, err)
	r, err := gzip.NewReader(bytes.NewReader(packed))
	must(t, err)
	data, err := io.ReadAll(r)
	must(t, err)
	return data
}

func TestOtherProgramsReadALayer(t *testing.T) {
	h := newHost(t)
	b := h.box(64).withEveryKind()
	layer := h.read(b.save())
	var hidden []string
	for r := tar.NewReader(bytes.NewReader(layer)); ; {
		header, err := r.Next()
		if errors.Is(err, io.EOF) {
			break
		}
		must(t, err)
		if strings.Contains(header.Name, whiteoutPrefix) && header.PAXRecords[literalRecord] == "" {
			hidden = append(hidden, header.Name)
		}
	}
	sameLines(t, strings.Join(hidden, "\n"), "etc/.wh.removed\netc/now-a-folder/.wh..wh..opq\nlib/emptied/.wh..wh..opq\nlib/.wh.removed")

	plain := h.box(64)
	cmd := exec.Command("tar", "-x", "--no-same-owner", "-C", plain.Volume.Root()+"/tmp", "home/user/large", "home/user/sparse", "home/user/holes")
	cmd.Stdin = bytes.NewReader(layer)
	if output, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	const sums = "for name in 'large', 'sparse', 'holes': print(os.path.getsize(name), content(name))"
	sameLines(t, plain.run("os.chdir('tmp/home/user')\n"+sums), b.run("os.chdir('home/user')\n"+sums))
}

func TestASocketIsLeftOutAndStillHidesTheImage(t *testing.T) {
	h := newHost(t)
	b := h.box(16)
	b.run("os.remove('etc/removed'); os.mknod('etc/removed', stat.S_IFSOCK); os.mknod('etc/socket', stat.S_IFSOCK)")
	sameLines(t, h.restore(b.save(), 16).run("print(os.path.lexists('etc/removed'), os.path.lexists('etc/socket'))"), "False False\n")
}

func TestMoreExtentsThanOneEntryHolds(t *testing.T) {
	h := newHost(t)
	b := h.box(128)
	b.run("for i in range(16390): write('comb', b'%4096d' % i, 8192 * i)")
	saved := b.save()
	if n := bytes.Count(h.read(saved), []byte(sequelRecord)); n != 1 {
		t.Errorf("the file has %d sequels", n)
	}
	const sum = "print(os.path.getsize('comb'), content('comb'))"
	sameLines(t, h.restore(saved, 128).run(sum), b.run(sum))
}

func TestPathsLongerThanTheKernelTakes(t *testing.T) {
	h := newHost(t)
	b := h.box(16)
	b.run("for _ in range(50): os.mkdir('d' * 200); os.chdir('d' * 200)\nwrite('a', b'deep'); os.link('a', 'b'); os.setxattr('a', 'user.x', b'1')")
	got := h.restore(b.save(), 16).run("for _ in range(50): os.chdir('d' * 200)\nprint(open('b').read(), os.stat('a').st_nlink, os.listxattr('a'))")
	sameLines(t, got, "deep 2 ['user.x']\n")
}

func TestExportNamesWhatItCannotHold(t *testing.T) {
	for want, code := range map[string]string{
		"is too deep": "for _ in range(4100): os.mkdir('d'); os.chdir('d')",
		"more names":  "for _ in range(1100): os.mkdir('d' * 255); os.chdir('d' * 255)",
	} {
		t.Run(want, func(t *testing.T) {
			b := newHost(t).box(128)
			b.run(code)
			_, err := b.take(b.export)
			refuses(t, err, want)
		})
	}
}

func TestAnAttributeWithAnEqualsSignInItsName(t *testing.T) {
	h := newHost(t)
	b := h.box(16)
	b.run("write('a', b''); os.setxattr('a', 'user.a=b', b'1'); os.setxattr('a', 'user.a%3Db', b'2'); os.setxattr('a', 'user.%', b'3')")
	sameLines(t, h.restore(b.save(), 16).run("show()"), b.run("show()"))
}

func TestCancelling(t *testing.T) {
	h := newHost(t)
	b := h.box(64).withEveryKind()
	layer := h.read(b.save())
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	to := h.store.Begin(scope)
	defer to.Abort()
	for _, err := range []error{b.export(ctx, to.Part("files")), Apply(ctx, h.box(64).Volume, bytes.NewReader(layer))} {
		if !errors.Is(err, context.Canceled) {
			t.Errorf("got %v", err)
		}
	}
}
