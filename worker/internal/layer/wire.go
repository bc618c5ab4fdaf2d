package layer

import (
	"bufio"
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/sandfleet/sandfleet/internal/snapshot"
	"github.com/sandfleet/sandfleet/schema"
)

// message is what a Source sends on a connection. Size bytes follow it.
type message struct {
	Version, Kind byte
	Keys          keys
	Size          uint32
}

// wireVersion matters because a restored microVM runs the release that it was saved with.
const wireVersion = 1

const (
	// kindReuse alone is answered, with one byte: 1 if the piece was appended.
	kindReuse = iota + 1
	kindAdd
	// The last message is one of these. A refusal and a failure bring their text.
	kindEnd
	kindRefusal
	kindFailure
)

const (
	mostText = 2 << 10
	// mostMisses is how often a Source asks in vain before it sends a piece: once for each key.
	mostMisses = 2
)

// Serve exports to the Index.Receive at the other end of conn, which is told of any failure.
func (s Source) Serve(ctx context.Context, conn io.ReadWriter) error {
	return report(conn, s.export(ctx, remote{conn}))
}

// Decline tells the Index.Receive at the other end of conn why there will be no export.
func Decline(conn io.ReadWriter, why error) error { return report(conn, why) }

func report(conn io.ReadWriter, err error) error {
	if err == nil {
		return remote{conn}.send(kindEnd, keys{}, nil)
	}
	kind, text := byte(kindFailure), err.Error()
	if refusal, ok := errors.AsType[*schema.Error](err); ok {
		kind, text = kindRefusal, refusal.Message
	}
	_ = remote{conn}.send(kind, keys{}, []byte(text[:min(len(text), mostText)])) // the connection may be what failed
	return err
}

// remote is the sink that leads to a connection.
type remote struct{ conn io.ReadWriter }

func (r remote) send(kind byte, k keys, data []byte) error {
	err := binary.Write(r.conn, binary.BigEndian, message{wireVersion, kind, k, uint32(len(data))})
	if err == nil && len(data) > 0 {
		_, err = r.conn.Write(data)
	}
	return err
}

func (r remote) add(k keys, data []byte) error { return r.send(kindAdd, k, data) }

func (r remote) reuse(k keys) (bool, error) {
	if err := r.send(kindReuse, k, nil); err != nil {
		return false, err
	}
	var answer [1]byte
	_, err := io.ReadFull(r.conn, answer[:])
	return answer[0] == 1, err
}

// Receive is Export, from a Source that serves at the other end of conn and is not
// trusted. It fails if the layer is longer than most, for which see MostBytes. A conn that
// is an io.Closer is closed if ctx ends first. After an error, conn is of no more use.
func (x *Index) Receive(ctx context.Context, conn io.ReadWriter, to snapshot.PartWriter, most int64) error {
	if closer, ok := conn.(io.Closer); ok {
		defer context.AfterFunc(ctx, func() { _ = closer.Close() })()
	}
	if err := x.record(ctx, to, most, func(s sink) error { return receive(conn, s) }); err != nil {
		return cmp.Or(ctx.Err(), err)
	}
	return nil
}

func receive(conn io.ReadWriter, to sink) error {
	in, buffer := bufio.NewReader(conn), []byte(nil)
	for misses := 0; misses <= mostMisses; {
		m, data, err := readMessage(in, buffer)
		if err != nil {
			return fmt.Errorf("receive the sandbox's files: %w", err)
		}
		switch buffer = data; m.Kind {
		case kindReuse:
			var known bool
			if known, err = to.reuse(m.Keys); err == nil {
				answer := []byte{0}
				if misses++; known {
					answer[0], misses = 1, 0
				}
				_, err = conn.Write(answer)
			}
		case kindAdd:
			misses, err = 0, to.add(m.Keys, data)
		case kindEnd:
			return nil
		case kindRefusal:
			return schema.Errorf(schema.CodeInvalidRequest, "%s", strings.ToValidUTF8(string(data), "?"))
		case kindFailure:
			return fmt.Errorf("in the sandbox: %q", data)
		}
		if err != nil {
			return err
		}
	}
	return errors.New("receive the sandbox's files: it keeps asking, and sends nothing")
}

func readMessage(in io.Reader, buffer []byte) (m message, data []byte, err error) {
	if err := binary.Read(in, binary.BigEndian, &m); err != nil {
		return m, nil, unexpected(err)
	}
	var least, most uint32
	switch m.Kind {
	case kindAdd:
		least, most = 1, snapshot.MaxChunk
	case kindRefusal, kindFailure:
		most = mostText
	}
	if m.Version != wireVersion || m.Kind < kindReuse || m.Kind > kindFailure || m.Size < least || m.Size > most {
		return m, nil, fmt.Errorf("no message has version %d, kind %d and %d bytes", m.Version, m.Kind, m.Size)
	}
	data = slices.Grow(buffer[:0], int(m.Size))[:m.Size]
	_, err = io.ReadFull(in, data)
	return m, data, unexpected(err)
}

func unexpected(err error) error {
	if errors.Is(err, io.EOF) {
		return io.ErrUnexpectedEOF
	}
	return err
}
