package snapshot_test

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/klauspost/compress/zstd"

	"github.com/sandfleet/sandfleet/internal/snapshot"
)

// row is one of a table: a chunk's digest, its size, no salt and a stored size.
func row(sum [sha256.Size]byte, size uint64) []byte {
	return append(binary.BigEndian.AppendUint64(sum[:], size), 0, 0, 0, 0, 0, 0, 0, 1)
}

// Any worker of a tier can write a manifest and its table, with checksums that match. Whatever they
// hold, opening them takes bounded memory, and gives a named error or parts that are as they are described.
func FuzzManifest(f *testing.F) {
	const start = `{"id":"a","tenant":"acme","tier":"process","table":[TABLE],`
	content := []byte("content")
	stored, hole := row(sha256.Sum256(content), 7), row([sha256.Size]byte{}, 5)
	f.Add(start+`"parts":[{"name":"data","size":12,"rows":2}]}`, slices.Concat(stored, hole))
	f.Add(start+`"parts":[{"name":"a","size":7,"rows":1},{"name":"b","size":5,"rows":1},{"name":"c"}]}`, slices.Concat(stored, hole))
	f.Add(start+`"parts":[{"name":"a","size":7,"rows":1},{"name":"a","size":5,"rows":1}]}`, slices.Concat(stored, hole))
	f.Add(start+`"parts":[{"name":"data","size":8,"rows":1}]}`, row(sha256.Sum256(content), 8))
	f.Add(start+`"parts":[{"name":"data","size":17592186044416,"rows":1}]}`, row([sha256.Size]byte{}, 1<<44))
	f.Add(start+`"labels":{"k":"v"},"limits":{"cpus":0.5},"expires_at":"2999-01-01T00:00:00Z","restored":{},"state":{"cells":3},"parts":[{"name":"a","size":5,"rows":1}]}`, hole)
	f.Add(start+`"created_at":"2026-01-01T00:00:00+24:00","parts":[{"name":"a","size":5,"rows":1}]}`, hole)
	f.Add(`{"id":"a","tenant":"acme","tier":"process","table":[{"size":48}],"parts":[{"name":"a","rows":1}]}`, hole)
	packer := must(zstd.NewWriter(nil, zstd.WithEncoderConcurrency(1)))

	f.Fuzz(func(t *testing.T, body string, table []byte) {
		ctx, b := t.Context(), newBackend()
		body = strings.Replace(body, "TABLE", fmt.Sprintf(`{"sha256":"%x","size":%d}`, sha256.Sum256(table), len(table)), 1)
		check(b.Put(ctx, manifestKey("a"), fmt.Appendf(nil, "sandfleet-snapshot 1 %x\n%s", sha256.Sum256([]byte(body)), body)))
		for _, chunk := range [][]byte{content, table} {
			check(b.Put(ctx, chunkKey(chunk), packer.EncodeAll(chunk, nil)))
		}
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		snap, err := b.store().Get(ctx, acme, "a")
		runtime.ReadMemStats(&after)
		if took := after.TotalAlloc - before.TotalAlloc; took > 256*mib {
			t.Errorf("opening it took %d MiB", took/mib)
		}
		if err != nil {
			expectNamed(t, err)
			return
		}
		// One manifest that could not be written as JSON would fail the listing of all the tenant's.
		if _, err := json.Marshal(must(b.store().List(ctx, acme))); err != nil || snap.ID != "a" || snap.Scope != acme {
			t.Errorf("it opened as %+v, which as JSON gives the error %v", snap.Manifest, err)
		}
		for _, part := range snap.Parts {
			expectAsDescribed(t, snap, part, content, table)
		}
	})
}

func expectNamed(t *testing.T, err error) {
	t.Helper()
	if !errors.Is(err, snapshot.ErrDamaged) && !errors.Is(err, snapshot.ErrMissing) && !errors.Is(err, snapshot.ErrNotFound) {
		t.Errorf("the error has no name: %v", err)
	}
}

// expectAsDescribed compares the start of a part with what its rows make of the chunks in the store.
func expectAsDescribed(t *testing.T, snap *snapshot.Snapshot, part snapshot.Part, stored ...[]byte) {
	t.Helper()
	const most = 16 * kib
	var want []byte
	var size int64
	for _, c := range snap.Chunks(part.Name) {
		if size += c.Size; c.Hole() && len(want) < most {
			want = append(want, make([]byte, min(c.Size, most))...)
		} else if i := slices.IndexFunc(stored, func(data []byte) bool { return sha256.Sum256(data) == c.Sum }); i >= 0 {
			want = append(want, stored[i]...)
		}
	}
	r := must(snap.Open(t.Context(), part.Name))
	defer r.Close()
	got, err := io.ReadAll(io.LimitReader(r, most))
	if err != nil {
		expectNamed(t, err)
	}
	if size != part.Size || !bytes.HasPrefix(want, got) || err == nil && int64(len(got)) != min(size, most) {
		t.Errorf("the part %+v has rows of %d bytes, and gave %.100q, want %.100q", part, size, got, want)
	}
}
