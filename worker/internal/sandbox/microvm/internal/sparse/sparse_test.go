package sparse

import (
	"bytes"
	"context"
	"crypto/rand"
	"io"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/sandfleet/sandfleet/internal/snapshot"
	"github.com/sandfleet/sandfleet/internal/snapshot/snapshottest"
	"github.com/sandfleet/sandfleet/schema"
)

const chunkBytes, fileBytes = 256 << 10, 8 << 20

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func create(t *testing.T) *os.File {
	file, err := os.Create(filepath.Join(t.TempDir(), "file"))
	must(t, err)
	t.Cleanup(func() { file.Close() })
	return file
}

// holey has data in three chunks, and ends in a hole.
func holey(t *testing.T) (*os.File, []byte) {
	file, content := create(t), make([]byte, fileBytes)
	must(t, file.Truncate(fileBytes))
	for _, at := range []int64{0, 5*chunkBytes - 100} {
		rand.Read(content[at:][:200])
		_, err := file.WriteAt(content[at:][:200], at)
		must(t, err)
	}
	return file, content
}

type counting struct {
	snapshot.PartWriter
	added int
}

func (c *counting) Add(ctx context.Context, data []byte) (snapshot.Chunk, error) {
	c.added++
	return c.PartWriter.Add(ctx, data)
}

// stores checks what a snapshot of from holds, and how many chunks had to be added.
func stores(t *testing.T, h *History, store *snapshot.Store, from Reader, want []byte, added int) {
	t.Helper()
	scope := snapshot.Scope{Tenant: "test", Tier: schema.TierMicroVM}
	writer := store.Begin(scope)
	part := &counting{PartWriter: writer.Part("part")}
	must(t, h.Store(t.Context(), part, from))
	manifest, _, err := writer.Commit(t.Context(), snapshot.Manifest{})
	must(t, err)
	saved, err := store.Get(t.Context(), scope, manifest.ID)
	must(t, err)
	content, err := saved.Open(t.Context(), "part")
	must(t, err)
	defer content.Close()
	if got, err := io.ReadAll(content); err != nil || !bytes.Equal(got, want) || part.added != added {
		t.Errorf("added %d chunks, want %d; right contents: %t, %v", part.added, added, bytes.Equal(got, want), err)
	}
}

func TestHistoryAddsOnlyWhatTheStoreLacks(t *testing.T) {
	file, content := holey(t)
	history, store := NewHistory(chunkBytes), snapshottest.New(t)
	stores(t, history, store, NewFile(file, fileBytes), content, 3)
	content[7]++
	_, err := file.WriteAt(content[:8], 0)
	must(t, err)
	stores(t, history, store, NewFile(file, fileBytes), content, 1)
	stores(t, history, snapshottest.New(t), NewFile(file, fileBytes), content, 3)
}

func TestMappingIsWhatTheProcessSees(t *testing.T) {
	file, _ := holey(t)
	if _, err := OpenMapping(os.Getpid(), file); err == nil {
		t.Error("a file that is not mapped was accepted")
	}
	var halves [][]byte
	for _, at := range []int64{0, fileBytes / 2} {
		half, err := unix.Mmap(int(file.Fd()), at, fileBytes/2, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE)
		must(t, err)
		defer func() { must(t, unix.Munmap(half)) }()
		half[len(half)-1], halves = 1, append(halves, half)
	}
	clear(halves[0][:200])
	want := bytes.Join(halves, nil)
	mapping, err := OpenMapping(os.Getpid(), file)
	must(t, err)
	defer mapping.Close()
	stores(t, NewHistory(chunkBytes), snapshottest.New(t), mapping, want, 4)
	if zeros, err := CountZeros(t.Context(), mapping); err != nil || zeros != fileBytes-4*pageBytes {
		t.Errorf("counted %d zeros, %v", zeros, err)
	}
}

func TestCopyKeepsHoles(t *testing.T) {
	from, want := holey(t)
	to := create(t)
	must(t, Copy(to, from))
	got, err := os.ReadFile(to.Name())
	must(t, err)
	info, err := to.Stat()
	must(t, err)
	if used := info.Sys().(*syscall.Stat_t).Blocks * 512; !bytes.Equal(got, want) || used > fileBytes/4 {
		t.Errorf("it takes %d bytes; right contents: %t", used, bytes.Equal(got, want))
	}
}
