package namespaces

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"

	"golang.org/x/sys/unix"

	"github.com/sandfleet/sandfleet/internal/snapshot"
	"github.com/sandfleet/sandfleet/worker/internal/layer"
	"github.com/sandfleet/sandfleet/worker/internal/sandbox"
	"github.com/sandfleet/sandfleet/worker/internal/selfexe"
)

// exportRole reads an ordinary user's volume as the root of a user namespace, whom no mode keeps out.
const exportRole = "export"

func init() { selfexe.Register(exportRole, serveExport) }

// CreateFrom is Create for a spec with a disk, with a layer laid over the root before
// the agent starts. It reads files to their end. Its errors are those of layer.Apply.
func (h *Host) CreateFrom(ctx context.Context, spec sandbox.Spec, files io.Reader) (Sandbox, error) {
	if !spec.Disk {
		return nil, layer.ErrNoDisk
	}
	return h.newFull(ctx, spec, files)
}

// feed copies the layer into a pipe. wait returns the layer's own error, once the pipe's other readers have gone.
func feed(ctx context.Context, files io.Reader) (pipe *os.File, wait func() error, err error) {
	pipe, in, err := os.Pipe()
	if err != nil {
		return nil, nil, err
	}
	const pipeBytes = 1 << 20
	_, _ = unix.FcntlInt(pipe.Fd(), unix.F_SETPIPE_SZ, pipeBytes) // only for speed
	stop := context.AfterFunc(ctx, func() { _ = in.Close() })
	fed := make(chan error, 1)
	go func() {
		defer in.Close()
		defer stop()
		for buffer := make([]byte, pipeBytes/4); ; {
			n, err := files.Read(buffer)
			if _, refused := in.Write(buffer[:n]); refused != nil || err == io.EOF {
				fed <- nil
				return
			}
			if err != nil {
				fed <- fmt.Errorf("read the snapshot's files: %w", err)
				return
			}
		}
	}()
	return pipe, func() error {
		_ = pipe.Close()
		select {
		case err := <-fed:
			return cmp.Or(err, ctx.Err())
		case <-ctx.Done():
			return ctx.Err()
		}
	}, nil
}

// source opens the volume anew, so that Destroy need not wait for an export.
func (f *Full) source() (layer.Source, error) {
	if !f.spec.Disk {
		return layer.Source{}, layer.ErrNoDisk
	}
	source := layer.Source{Volume: f.volume, Layers: f.spec.Image.Layers}
	raw, err := f.files.SyscallConn()
	if err != nil {
		return source, err
	}
	var fd int
	if raw.Control(func(files uintptr) { fd, err = unix.FcntlInt(files, unix.F_DUPFD_CLOEXEC, 0) }) != nil {
		return source, errDestroyed
	}
	if err == nil {
		source.Dir = os.NewFile(uintptr(fd), "volume")
	}
	return source, err
}

// Export implements Sandbox.
func (f *Full) Export(ctx context.Context, to snapshot.PartWriter) error {
	source, err := f.source()
	if err != nil {
		return err
	}
	defer source.Dir.Close()
	if f.host.privileged {
		return f.index.Export(ctx, source, to)
	}
	return throughHelper(source, func(conn io.ReadWriter) error {
		return f.index.Receive(ctx, conn, to, layer.MostBytes(f.volume.SizeMB))
	})
}

// ServeExport implements Sandbox.
func (f *Full) ServeExport(ctx context.Context, conn io.ReadWriter) error {
	if !f.host.privileged {
		return layer.Decline(conn, errors.New("only root can serve an export"))
	}
	source, err := f.source()
	if err != nil {
		return layer.Decline(conn, err)
	}
	defer source.Dir.Close()
	return source.Serve(ctx, conn)
}

// Export implements Sandbox.
func (p *Plain) Export(context.Context, snapshot.PartWriter) error { return layer.ErrNoDisk }

// ServeExport implements Sandbox.
func (p *Plain) ServeExport(_ context.Context, conn io.ReadWriter) error {
	return layer.Decline(conn, layer.ErrNoDisk)
}

func throughHelper(source layer.Source, receive func(io.ReadWriter) error) error {
	plan, err := json.Marshal(source)
	if err != nil {
		return err
	}
	ends, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, 0)
	if err != nil {
		return os.NewSyscallError("socketpair", err)
	}
	ours, theirs := os.NewFile(uintptr(ends[0]), "export"), os.NewFile(uintptr(ends[1]), "export")
	defer ours.Close()
	var words bytes.Buffer
	argv := selfexe.Again()
	cmd := exec.Command(argv[0], argv[1:]...)
	cmd.Env = []string{selfexe.RoleVariable + "=" + exportRole, planVariable + "=" + string(plan)}
	cmd.Stderr, cmd.ExtraFiles, cmd.SysProcAttr = &words, []*os.File{source.Dir, theirs}, oneID(0)
	cmd.SysProcAttr.Setsid, cmd.SysProcAttr.Cloneflags = true, unix.CLONE_NEWUSER
	err = cmd.Start()
	if _ = theirs.Close(); err != nil {
		return fmt.Errorf("start this program in a new user namespace: %w", err)
	}
	err = receive(ours)
	_ = cmd.Process.Kill()
	_ = cmd.Wait() // it has said how the export went
	if errors.Is(err, io.ErrUnexpectedEOF) {
		return fmt.Errorf("%w: %.500s", err, words.String())
	}
	return err
}

func serveExport() error {
	source, err := readPlan[layer.Source]()
	if err != nil {
		return err
	}
	source.Dir = os.NewFile(3, "volume")
	return source.Serve(context.Background(), os.NewFile(4, "export"))
}
