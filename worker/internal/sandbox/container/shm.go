package container

import (
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"io"

	"github.com/sandfleet/sandfleet/worker/internal/layer"
)

// gVisor keeps /dev/shm in its own memory, so process 1 saves and fills it. A
// connection for that starts with one of these and the disk's size, and the agent's with a zero.
const (
	saveShm byte = iota + 1
	fillShm
)

// routeShm is a pid1.Config.Route. The worker is told of any failure.
func routeShm(conn io.ReadWriteCloser) io.ReadWriteCloser {
	var purpose byte
	var diskMB int64
	_ = binary.Read(conn, binary.BigEndian, &purpose) // the agent will meet the same error
	if purpose == 0 {
		return struct {
			io.Reader
			io.WriteCloser
		}{io.MultiReader(bytes.NewReader([]byte{0}), conn), conn}
	}
	defer conn.Close()
	switch err := binary.Read(conn, binary.BigEndian, &diskMB); {
	case err == nil && purpose == saveShm:
		_ = layer.ServeShm(context.Background(), conn, "/dev", diskMB)
	case err == nil && purpose == fillShm:
		_ = layer.ReceiveShm(conn, "/dev", diskMB)
	}
	return nil
}

// withShm lends use a connection for saveShm or fillShm.
func (b *box) withShm(ctx context.Context, purpose byte, use func(io.ReadWriter) error) error {
	conn, err := b.Connect()
	if err != nil {
		return err
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	if _, err = conn.Write(binary.BigEndian.AppendUint64([]byte{purpose}, uint64(b.volume.SizeMB))); err == nil {
		err = use(conn)
	}
	if err != nil {
		return cmp.Or(ctx.Err(), err)
	}
	return nil
}
