package layer

import (
	"bytes"
	"cmp"
	"context"
	"io"
	"os"

	"golang.org/x/sys/unix"

	"github.com/sandfleet/sandfleet/worker/internal/disk"
)

// Where a sandbox's own kernel keeps /dev/shm, the host cannot reach it. The end of
// the layer is then read and written inside, by a process whose ids start at 0.

// ApplyRoot is Apply up to /dev/shm, and returns the rest of the layer, for SendShm.
// It also leaves a folder at /tmp, which gVisor mounts.
func ApplyRoot(ctx context.Context, volume disk.Volume, layer io.Reader) (rest io.Reader, err error) {
	a := newApplier(ctx, volume, layer)
	if err := a.explain(a.onVolume(volume, false, MountPoint{Path: "/tmp"})); err != nil {
		return nil, err
	}
	return io.MultiReader(bytes.NewReader(a.in.header.Bytes()), a.in.Reader), nil
}

// SendShm gives the rest of a layer to the ReceiveShm at the other end of conn, and returns how that went.
func SendShm(conn io.ReadWriter, rest io.Reader) error {
	_, err := io.Copy(remote{conn}, rest)
	if err := report(conn, err); err != nil {
		return err
	}
	return receive(conn, plain{io.Discard})
}

// ReceiveShm fills the folder shm of dev, which holds sizeMB. Nothing else may run
// meanwhile, since this uses the process's umask and working folder, and leaves that at the root.
func ReceiveShm(conn io.ReadWriter, dev string, sizeMB int64) error {
	rest, received := io.Pipe()
	defer rest.Close()
	applied := make(chan error, 1)
	go func() {
		a := newApplier(context.Background(), disk.Volume{SizeMB: sizeMB}, rest)
		applied <- a.explain(a.onShm(disk.Volume{Dir: dev}.Shm()))
		_, _ = io.Copy(io.Discard, rest) // the sender listens only once it has sent all
	}()
	received.CloseWithError(receive(conn, plain{received}))
	return report(conn, <-applied)
}

func (a *applier) onShm(dir string) (err error) {
	if a.shm, err = os.Open(dir); err != nil {
		return err
	}
	defer a.shm.Close()
	defer unix.Umask(unix.Umask(0))
	return cmp.Or(a.applyAll(), a.leave(), os.Chdir("/"))
}

// ServeShm exports the folder shm of dev to the Source that has the other end of conn as its Shm.
func ServeShm(ctx context.Context, conn io.ReadWriter, dev string, sizeMB int64) error {
	dir, err := os.Open(dev)
	if err != nil {
		return Decline(conn, err)
	}
	defer dir.Close()
	s := Source{Dir: dir, Volume: disk.Volume{SizeMB: sizeMB}}
	return report(conn, s.walk(ctx, remote{conn}, []tree{shmTree}))
}

// Write sends data as pieces that have no names.
func (r remote) Write(data []byte) (n int, err error) {
	for n < len(data) && err == nil {
		piece := data[n:min(n+blockBytes, len(data))]
		if err = r.add(keys{}, piece); err == nil {
			n += len(piece)
		}
	}
	return n, err
}

// plain is the sink that leads to a writer.
type plain struct{ io.Writer }

func (plain) reuse(keys) (bool, error) { return false, nil }

func (p plain) add(_ keys, data []byte) error {
	_, err := p.Write(data)
	return err
}
