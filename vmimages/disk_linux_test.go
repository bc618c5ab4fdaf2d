package vmimages_test

import (
	"archive/tar"
	"bytes"
	"io"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/tarball"

	"github.com/sandfleet/sandfleet/internal/hosttest"
	"github.com/sandfleet/sandfleet/vmimages"
	"github.com/sandfleet/sandfleet/vmimages/guestos"
	"github.com/sandfleet/sandfleet/vmimages/internal/rootfs"
)

func TestDiskKeepsCapabilitiesAndHardLinks(t *testing.T) {
	hosttest.Need(t, rootfs.CanStack(t.TempDir()))
	netRaw := "\x01\x00\x00\x02\x00\x20" + strings.Repeat("\x00", 14)
	source, err := mutate.ConfigFile(empty.Image, &v1.ConfigFile{OS: "linux", Architecture: runtime.GOARCH})
	check(t, err)
	for _, header := range []tar.Header{
		{Name: "ping", Mode: 0o755, PAXRecords: map[string]string{"SCHILY.xattr.security.capability": netRaw}},
		{Name: "ping4", Typeflag: tar.TypeLink, Linkname: "ping"},
	} {
		var data bytes.Buffer
		check(t, tar.NewWriter(&data).WriteHeader(&header))
		layer, err := tarball.LayerFromOpener(func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(data.Bytes())), nil })
		check(t, err)
		source, err = mutate.AppendLayers(source, layer)
		check(t, err)
	}
	archive := filepath.Join(t.TempDir(), "ping.tar")
	check(t, tarball.WriteToFile(archive, name.MustParseReference("ping"), source))

	t.Setenv(vmimages.StoreEnv, t.TempDir())
	store, err := vmimages.OpenStore()
	check(t, err)
	image, err := store.Import(t.Context(), archive, vmimages.ImportOptions{})
	check(t, err)
	disk, err := guestos.Disk(t.Context(), store, image)
	check(t, err)
	out, err := exec.Command("/sbin/debugfs", "-R", "stat /ping4", disk).Output()
	if err != nil || !bytes.Contains(out, []byte("Links: 2")) || !bytes.Contains(out, []byte("security.capability (20) = 01 00 00 02 00 20")) {
		t.Errorf("%v:\n%s", err, out)
	}
}
