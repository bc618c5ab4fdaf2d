package layer

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"io"
	"net"
	"os"
	"testing"
	"testing/iotest"

	"github.com/sandfleet/sandfleet/internal/snapshot"
	"github.com/sandfleet/sandfleet/worker/internal/disk"
	"github.com/sandfleet/sandfleet/worker/internal/ids"
)

// connect returns a connection whose other end is given to serve.
func connect(t testing.TB, serve func(io.ReadWriter) error) net.Conn {
	ours, theirs := net.Pipe()
	served := make(chan struct{})
	go func() {
		defer close(served)
		defer theirs.Close()
		_ = serve(theirs)
	}()
	t.Cleanup(func() {
		_ = ours.Close()
		<-served
	})
	return ours
}

func (b *box) receive(serve func(io.ReadWriter) error) (snapshot.Manifest, error) {
	return b.take(func(ctx context.Context, to snapshot.PartWriter) error {
		return b.index.Receive(ctx, connect(b, serve), to, 8<<20)
	})
}

func TestAnExportOverAConnectionIsTheSame(t *testing.T) {
	b := newHost(t).box(64).withEveryKind()
	for _, change := range []string{"", "write('home/user/large', b'new', 1 << 20)"} {
		b.run(change)
		saved, err := b.receive(func(conn io.ReadWriter) error { return b.Serve(t.Context(), conn) })
		must(t, err)
		b.isCurrent(saved)
	}
}

func TestASourceThatMisbehaves(t *testing.T) {
	says := func(t *testing.T, want string, m message, data []byte, times int) {
		_, err := (&box{host: newHost(t)}).receive(func(conn io.ReadWriter) (err error) {
			go func() { _, _ = io.Copy(io.Discard, conn) }()
			encoded, _ := binary.Append(nil, binary.BigEndian, m)
			for i := 0; i < times && err == nil; i++ {
				_, err = conn.Write(append(encoded, data...))
			}
			return err
		})
		says(t, err, want)
	}
	says(t, "unexpected EOF", message{}, nil, 0)
	says(t, "unexpected EOF", message{wireVersion, kindAdd, keys{}, 2}, []byte("x"), 1)
	says(t, "version 2", message{Version: 2, Kind: kindEnd}, nil, 1)
	says(t, "kind 99", message{Version: wireVersion, Kind: 99}, nil, 1)
	says(t, "4294967295 bytes", message{wireVersion, kindAdd, keys{}, 1<<32 - 1}, nil, 1)
	says(t, "keeps asking", message{Version: wireVersion, Kind: kindReuse}, nil, 100)
	says(t, "more than a snapshot of its disk may hold", message{wireVersion, kindAdd, keys{}, 1 << 20}, make([]byte, 1<<20), 100)
	says(t, "more than a snapshot of its disk may hold", message{wireVersion, kindAdd, keys{}, 1}, []byte{0}, 10_000)
}

func TestARefusalCrossesTheConnection(t *testing.T) {
	_, err := (&box{host: newHost(t)}).receive(func(conn io.ReadWriter) error { return Decline(conn, refuse("a", "is odd")) })
	refuses(t, err, `"/a" is odd`)
}

func TestASilentSourceEndsWithTheContext(t *testing.T) {
	to := newHost(t).store.Begin(scope)
	defer to.Abort()
	ctx, cancel := context.WithCancel(t.Context())
	conn := connect(t, func(conn io.ReadWriter) error {
		cancel()
		_, err := io.Copy(io.Discard, conn)
		return err
	})
	if err := new(Index).Receive(ctx, conn, to.Part("files"), 1<<20); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}

func TestShmThatIsKeptInside(t *testing.T) {
	needRoot(t)
	t.Chdir(".") // ReceiveShm changes it
	h := newHost(t)
	whole := h.read(h.box(64).withEveryKind().save())
	fill := func(dev string, rest io.Reader) error {
		return SendShm(connect(t, func(conn io.ReadWriter) error { return ReceiveShm(conn, dev, 64) }), rest)
	}
	b, dev := h.box(64), t.TempDir()
	shm := disk.Volume{Dir: dev}.Shm()
	must(t, errors.Join(os.Mkdir(shm, 0o700), os.Chown(shm, ids.Root, ids.Root)))
	rest, err := ApplyRoot(t.Context(), b.Volume, bytes.NewReader(whole))
	must(t, err)
	must(t, fill(dev, rest))
	sameLines(t, b.run("print(os.listdir(SHM))"), "[]\n")
	b.Shm = connect(t, func(conn io.ReadWriter) error { return ServeShm(t.Context(), conn, dev, 64) })
	if !bytes.Equal(h.read(b.save()), whole) {
		t.Error("the layers differ")
	}

	outside := watched(t)
	refuses(t, fill(dev, bytes.NewReader(layerOf(dir("dev/shm"), file(outside+"/canary"), sized("more", 4<<20)))), "comes after /dev/shm")
	refuses(t, fill(dev, bytes.NewReader(layerOf(soft("dev/shm/a", outside), file("dev/shm/a/canary")))), "is no folder")
	says(t, fill(dev, bytes.NewReader(layerOf(sized("dev/shm/b", 2000))[:1000])), "damaged")
	if err := fill(dev, iotest.ErrReader(snapshot.ErrMissing)); !errors.Is(err, snapshot.ErrMissing) {
		t.Errorf("got %v", err)
	}
}
