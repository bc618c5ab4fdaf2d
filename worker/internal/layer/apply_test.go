package layer

import (
	"archive/tar"
	"bytes"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"golang.org/x/sys/unix"

	"github.com/sandfleet/sandfleet/worker/internal/languages"
)

func file(name string, records ...string) tar.Header {
	h := tar.Header{Typeflag: tar.TypeReg, Name: name, Mode: 0o644, PAXRecords: map[string]string{}}
	for pair := range slices.Chunk(records, 2) {
		h.PAXRecords[pair[0]] = pair[1]
	}
	return h
}

func sized(name string, size int64) tar.Header {
	return tar.Header{Typeflag: tar.TypeReg, Name: name, Size: size}
}

func dir(name string) tar.Header { return tar.Header{Typeflag: tar.TypeDir, Name: name, Mode: 0o777} }

func soft(name, to string) tar.Header {
	return tar.Header{Typeflag: tar.TypeSymlink, Name: name, Linkname: to}
}

func hard(name, to string) tar.Header {
	return tar.Header{Typeflag: tar.TypeLink, Name: name, Linkname: to}
}

func layerOf(headers ...tar.Header) []byte {
	var layer bytes.Buffer
	w := tar.NewWriter(&layer)
	for _, h := range headers {
		if err := w.WriteHeader(&h); err != nil {
			panic(err)
		}
		_, _ = w.Write(bytes.Repeat([]byte("x"), int(h.Size)))
	}
	_ = w.Close()
	return layer.Bytes()
}

// sparse is a layer of one file with that list of extents and no data.
func sparse(version, size, list string) []byte {
	h := file("sparse", "GNU_sparse.major", version, "GNU_sparse.minor", "0", "GNU_sparse.realsize", size)
	h.Size = tarBlock
	layer := bytes.ReplaceAll(layerOf(h), []byte("GNU_"), []byte("GNU."))
	copy(layer[3*tarBlock:], list+strings.Repeat("\x00", tarBlock-len(list)))
	return layer
}

// watched returns a folder with the file "canary", and fails the test if either changes.
func watched(t *testing.T) string {
	outside := t.TempDir()
	must(t, os.WriteFile(outside+"/canary", []byte("canary"), 0o600))
	settle(t)
	changed := func() (times [2]int64) {
		for i, path := range []string{outside, outside + "/canary"} {
			var stat unix.Stat_t
			must(t, unix.Lstat(path, &stat))
			times[i] = stat.Ctim.Nano()
		}
		return times
	}
	before := changed()
	t.Cleanup(func() {
		if changed() != before {
			t.Error("the layer reached outside the volume")
		}
	})
	return outside
}

func TestALayerStaysInside(t *testing.T) {
	h, outside := newHost(t), watched(t)
	canary, up := outside+"/canary", strings.Repeat("../", 12)
	for name, c := range map[string]struct {
		layer []tar.Header
		// The layer is taken if there is no error.
		error string
	}{
		"dots":                       {[]tar.Header{file(up + canary)}, "outside the root"},
		"dots after a folder":        {[]tar.Header{file("etc/" + up + canary)}, "outside the root"},
		"dots after /dev/shm":        {[]tar.Header{file("dev/shm/" + up + canary)}, "outside the root"},
		"an absolute name":           {[]tar.Header{file(canary)}, ""},
		"a file beneath a link":      {[]tar.Header{soft("a", outside), file("a/canary")}, "is no folder"},
		"beneath a relative link":    {[]tar.Header{soft("a", up+outside), file("a/new")}, "is no folder"},
		"beneath a link in shm":      {[]tar.Header{soft("dev/shm/a", outside), file("dev/shm/a/new")}, "is no folder"},
		"a folder that was left":     {[]tar.Header{file("a/b/c"), soft("a", outside), file("a/canary")}, "is no folder"},
		"a file over a link":         {[]tar.Header{soft("a", canary), sized("a", 1)}, ""},
		"a folder over a link":       {[]tar.Header{soft("a", outside), dir("a"), file("a/canary")}, ""},
		"a link with an owner":       {[]tar.Header{{Typeflag: tar.TypeSymlink, Name: "a", Linkname: canary, Uid: 7, Mode: 0o777}}, ""},
		"a whiteout through a link":  {[]tar.Header{soft("a", outside), file("a/.wh.canary")}, "is no folder"},
		"a whiteout of a link":       {[]tar.Header{soft("a", outside), file(".wh.a")}, ""},
		"a whiteout of the parent":   {[]tar.Header{file(".wh...")}, "whiteout of no file"},
		"an opaque link":             {[]tar.Header{soft("a", outside), file("a/" + opaqueWhiteout)}, "is no folder"},
		"a hard link by dots":        {[]tar.Header{hard("a", up+canary)}, "outside the root"},
		"an absolute hard link":      {[]tar.Header{hard("a", canary)}, "no such file"},
		"a hard link through a link": {[]tar.Header{soft("a", outside), hard("b", "a/canary")}, "not a directory"},
		"a hard link to a link":      {[]tar.Header{soft("a", canary), hard("b", "a"), sized("b", 1)}, ""},
		"a sequel of a link":         {[]tar.Header{soft("a", canary), file("a", sequelRecord, "1")}, "continues no file"},
		"a link as the root":         {[]tar.Header{soft(".", outside)}, "must be a folder"},
		"a link as /dev/shm":         {[]tar.Header{soft("dev/shm", outside)}, "must be a folder"},
		"a link as /dev":             {[]tar.Header{soft("dev", outside), file("dev/shm/canary")}, ""},
	} {
		t.Run(name, func(t *testing.T) {
			if err := h.on(t).inMemory(8).apply(layerOf(c.layer...)); c.error == "" {
				must(t, err)
			} else {
				says(t, err, c.error)
			}
		})
	}
}

func TestMalformedLayers(t *testing.T) {
	h, whole := newHost(t), layerOf(sized("a", 2000))
	pipe := file(".wh.a", literalRecord, "1")
	pipe.Typeflag = tar.TypeFifo
	for name, c := range map[string]struct {
		layer []byte
		error string
	}{
		"nothing":                {nil, "damaged"},
		"text":                   {bytes.Repeat([]byte("text"), 1000), "damaged"},
		"cut in a header":        {whole[:100], "damaged"},
		"cut in a file":          {whole[:1000], "damaged"},
		"cut between entries":    {whole[:len(whole)-2*tarBlock], "damaged"},
		"cut in its end":         {whole[:len(whole)-tarBlock], "damaged"},
		"extents that overlap":   {sparse("1", "100", "2\n0\n10\n5\n10\n"), "damaged"},
		"an extent past the end": {sparse("1", "100", "1\n90\n20\n"), "damaged"},
		"countless extents":      {sparse("1", "100", "99999999999999\n"), "damaged"},
		"another sparse format":  {sparse("2", "100", "0\n"), "sparse in an unknown way"},
		"a device":               {layerOf(tar.Header{Typeflag: tar.TypeChar, Name: "null", Devmajor: 1, Devminor: 3}), "is a device"},
		"an owner out of range":  {layerOf(tar.Header{Name: "a", Uid: 65535}), "belongs to 65535:0"},
		"an owner that wraps":    {layerOf(tar.Header{Name: "a", Gid: 1 << 32}), "belongs to 0:4294967296"},
		"an overlay's attribute": {layerOf(file("a", xattrRecord+"trusted.overlay.redirect", "/etc")), "a sandbox cannot set"},
		"a damaged ACL":          {layerOf(file("a", xattrRecord+accessACL, "x")), "damaged ACL"},
		"an ACL for the host":    {layerOf(file("a", xattrRecord+accessACL, "\x02\x00\x00\x00\x02\x00\x04\x00\x00\x00\x01\x00")), "names the id 65536"},
		"damaged capabilities":   {layerOf(file("a", xattrRecord+capabilities, "x")), "damaged capabilities"},
		"a whiteout with data":   {layerOf(sized(".wh.a", 1)), "whiteout with content"},
		"a late opaque marker":   {layerOf(dir("a"), file("a/b"), file("a/"+opaqueWhiteout)), "straight after its folder"},
		"a link to a folder":     {layerOf(dir("b"), hard("a", "b")), "not permitted"},
		"a link across mounts":   {layerOf(file("a"), hard("dev/shm/b", "a")), "cannot be"},
		"a sequel of a pipe":     {layerOf(pipe, file(".wh.a"), file(".wh.a", literalRecord, "1", sequelRecord, "1")), "no such device"},
		"too deep":               {layerOf(file(strings.Repeat("a/", mostDepth) + "a")), "folders deep"},
		"too many bytes":         {layerOf(sized("a", 9<<20)), "do not fit in limits.disk_mb, which is 8"},
	} {
		t.Run(name, func(t *testing.T) { says(t, h.on(t).inMemory(8).apply(c.layer), c.error) })
	}
}

// Whatever is made of a layer with headers changed at random, it is made inside, and the volume can be saved.
func TestScrambledLayers(t *testing.T) {
	outside := watched(t)
	names := []string{"a", "a/b", "a/canary", "a/.wh.canary", ".wh.a", "a/" + opaqueWhiteout, "dev", "dev/shm/a", "dev/shm/a/canary", "etc", "..", ".", outside, outside + "/canary"}
	kinds := []byte{tar.TypeReg, tar.TypeDir, tar.TypeSymlink, tar.TypeSymlink, tar.TypeLink, tar.TypeFifo}
	random, b, taken := rand.New(rand.NewPCG(1, 2)), newHost(t).inMemory(16), 0
	for range 400 {
		headers := make([]tar.Header, 3)
		for i := range headers {
			headers[i] = file(names[random.IntN(len(names))], []string{literalRecord, sequelRecord, "comment", "comment"}[random.IntN(4)], "1")
			headers[i].Typeflag, headers[i].Linkname = kinds[random.IntN(len(kinds))], names[random.IntN(len(names))]
		}
		if b.apply(layerOf(headers...)) == nil {
			taken++
		}
	}
	if b.save(); taken < 20 {
		t.Errorf("only %d layers were taken", taken)
	}
}

func TestMountPointsAreClearAfterwards(t *testing.T) {
	outside := watched(t)
	b := newHost(t).inMemory(8)
	layer := layerOf(soft("proc", outside), file(".wh.dev"), file(languages.PlatformDir), soft("opt", outside), soft("etc/kept", outside+"/canary"))
	must(t, b.apply(layer, MountPoint{Path: "/opt/env"}, MountPoint{Path: "/etc/kept", File: true}))
	got := b.run(fmt.Sprintf("print(*(stat.filemode(os.lstat(p).st_mode)[0] for p in ('proc', 'dev', '.%s', 'opt', 'opt/env', 'etc/kept')))", languages.PlatformDir))
	sameLines(t, got, "d d d d d -\n")
	refuses(t, b.apply(layerOf(file("opt/env/a")), MountPoint{Path: "/opt/env"}), "in a folder of the host's")
}

func TestAReadersFailureIsNotBlamedOnTheLayer(t *testing.T) {
	h, layer, failure := newHost(t), layerOf(sized("a", 2000)), errors.New("the store is down")
	for _, at := range []int{0, 1000, len(layer)} {
		err := Apply(t.Context(), h.inMemory(8).Volume, io.MultiReader(bytes.NewReader(layer[:at]), iotest.ErrReader(failure)))
		if !errors.Is(err, failure) || strings.Contains(err.Error(), "damaged") {
			t.Errorf("after %d bytes: got %v", at, err)
		}
	}
}
