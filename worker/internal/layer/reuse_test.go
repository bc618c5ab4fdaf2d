package layer

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"os"
	"runtime"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/sandfleet/sandfleet/internal/snapshot"
	"github.com/sandfleet/sandfleet/internal/snapshot/snapshottest"
)

func bytesRead(t *testing.T) (n int64) {
	counts, err := os.ReadFile("/proc/self/io")
	must(t, err)
	_, err = fmt.Sscanf(string(counts), "rchar: %d", &n)
	must(t, err)
	return n
}

// isCurrent checks a snapshot against one that remembers nothing.
func (b *box) isCurrent(m snapshot.Manifest) {
	b.Helper()
	fresh := &box{host: b.host, Source: b.Source}
	if !bytes.Equal(b.read(m), b.read(fresh.save())) {
		b.Error("the snapshot does not have the files as they are")
	}
}

func TestOnlyWhatChangedIsReadAndStored(t *testing.T) {
	b := newHost(t).box(64)
	b.run("for i in range(800): write(f'tmp/{i}', os.urandom(10_000))\nwrite('large', os.urandom(8 << 20)); write('sparse', os.urandom(8 << 20), 4 << 20)")
	settle(t)
	b.save()
	for _, c := range []struct {
		name, code string
		// These are the most, in MiB.
		read, stored int64
	}{
		{"nothing", "", 0, 0},
		{"a file, with its size and time kept", "s = os.stat('tmp/400'); write('tmp/400', b'new'); os.utime('tmp/400', ns=(0, s.st_mtime_ns))", 2, 2},
		{"a new file", "write('tmp/00', b'new')", 2, 2},
		{"a removed file", "os.remove('tmp/1')", 2, 2},
		{"two files swapped", "sh('mv tmp/20 x; mv tmp/21 tmp/20; mv x tmp/21')", 3, 3},
		{"an attribute", "os.setxattr('tmp/5', 'user.a', b'1')", 2, 2},
		{"the middle of a large file", "write('large', b'new', 4 << 20)", 10, 2},
		{"a large file's name", "os.rename('large', 'larger')", 10, 1},
		{"a hole", "write('sparse', os.urandom(5000), 1 << 20)", 10, 2},
	} {
		b.run(c.code)
		settle(t)
		before := bytesRead(t)
		saved := b.save()
		const bookkeeping = 64 << 10
		if read := bytesRead(t) - before; read > c.read<<20+bookkeeping && !ordinary || saved.StoredBytes > c.stored<<20 {
			t.Errorf("after changing %s, %d bytes were read and %d stored", c.name, read, saved.StoredBytes)
		}
		b.isCurrent(saved)
	}
}

func TestWritesThroughAMappingAreSeen(t *testing.T) {
	for _, size := range []int{4096, 2 << 20} {
		b := newHost(t).box(16)
		b.run(fmt.Sprintf("write('mapped', os.urandom(%d))", size))
		file, err := os.OpenFile(b.Volume.Root()+"/mapped", os.O_RDWR, 0)
		must(t, err)
		memory, err := unix.Mmap(int(file.Fd()), 0, size, unix.PROT_WRITE, unix.MAP_SHARED)
		must(t, err)
		must(t, file.Close())
		memory[0]++
		settle(t)
		b.save()
		memory[0]++ // the page is dirty, so no time changes
		must(t, unix.Munmap(memory))
		b.isCurrent(b.save())
	}
}

func TestChunksThatTheStoreLostAreSentAgain(t *testing.T) {
	b := newHost(t).box(64).withEveryKind()
	settle(t)
	first := b.read(b.save())
	b.store = snapshottest.New(t)
	if !bytes.Equal(b.read(b.save()), first) {
		t.Error("the layers differ")
	}
}

// piped is a PartWriter that holds nothing, so that the store's own buffers are not counted.
type piped struct{ io.Writer }

func (p piped) Add(_ context.Context, data []byte) (snapshot.Chunk, error) {
	_, err := p.Write(data)
	return snapshot.Chunk{Size: int64(len(data))}, err
}
func (piped) Reuse(context.Context, snapshot.Chunk) (bool, error) { return false, nil }
func (piped) Zeros(int64)                                         { panic("not used") }

func TestMemoryDoesNotGrowWithTheFiles(t *testing.T) {
	h := newHost(t)
	allocated := func(mb int) uint64 {
		from, to := h.box(256), h.box(256)
		defer from.free()
		defer to.free()
		from.run(fmt.Sprintf("for i in range(%d): write('large', b'x' * (1 << 20), i << 20); write(f'tmp/{i}', b'x' * 200_000)\nos.truncate('large', 1 << 40)", mb))
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		r, w := io.Pipe()
		defer r.Close()
		go func() { w.CloseWithError(from.export(t.Context(), piped{w})) }()
		must(t, Apply(t.Context(), to.Volume, r))
		runtime.ReadMemStats(&after)
		return after.TotalAlloc - before.TotalAlloc
	}
	if small, large := allocated(8), allocated(128); large > small+6<<20 || large > 24<<20 {
		t.Errorf("saving and restoring allocates %d bytes for 8 MiB, and %d for 128", small, large)
	}
}
