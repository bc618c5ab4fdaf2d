package guest

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
)

const (
	headBytes = 5
	// chunkBytes is the most data that is sent in one frame.
	chunkBytes = 64 << 10
	// largestFrame bounds what either side holds for the other. A rich output
	// or a listing must fit.
	largestFrame = 16 << 20
)

// A frame is a kind byte, a big-endian 32-bit length, and that many bytes.
type kind byte

func appendFrame(buffer []byte, k kind, payload []byte) []byte {
	buffer = binary.BigEndian.AppendUint32(append(buffer, byte(k)), uint32(len(payload)))
	return append(buffer, payload...)
}

func writeFrame(w io.Writer, k kind, payload []byte) error {
	_, err := w.Write(appendFrame(make([]byte, 0, headBytes+len(payload)), k, payload))
	return err
}

func writeJSON(w io.Writer, k kind, value any) error {
	payload, err := json.Marshal(value)
	if err != nil {
		return err
	}
	return writeFrame(w, k, payload)
}

func readFrame(r io.Reader) (kind, []byte, error) {
	var head [headBytes]byte
	if _, err := io.ReadFull(r, head[:]); err != nil {
		return 0, nil, err
	}
	size := binary.BigEndian.Uint32(head[1:])
	if size > largestFrame {
		return 0, nil, fmt.Errorf("a frame of %d bytes is over the limit of %d", size, largestFrame)
	}
	payload := make([]byte, size)
	_, err := io.ReadFull(r, payload)
	return kind(head[0]), payload, err
}

// blobWriter sends bytes as data frames. Close marks their end.
type blobWriter struct{ w io.Writer }

func (b blobWriter) Write(data []byte) (int, error) {
	for sent := 0; sent < len(data); sent += chunkBytes {
		if err := writeFrame(b.w, kindData, data[sent:min(sent+chunkBytes, len(data))]); err != nil {
			return sent, err
		}
	}
	return len(data), nil
}

func (b blobWriter) Close() error { return writeFrame(b.w, kindEnd, nil) }

func writeBlob(w io.Writer, content io.Reader) error {
	if _, err := io.Copy(blobWriter{w}, content); err != nil {
		return err
	}
	return blobWriter{w}.Close()
}

// blobReader reads what a blobWriter sent. Only the end mark gives io.EOF, so
// a broken stream never passes for a short file.
type blobReader struct {
	r    io.Reader
	rest []byte
	err  error
}

// fill reports whether there is data in rest, reading a frame if it must.
func (b *blobReader) fill() bool {
	for len(b.rest) == 0 && b.err == nil {
		k, payload, err := readFrame(b.r)
		switch {
		case err != nil:
			b.err = fmt.Errorf("the data was cut short: %v", err) //nolint:errorlint // must not match io.EOF
		case k == kindData:
			b.rest = payload
		case k == kindEnd:
			b.err = io.EOF
		default:
			b.err = unexpected(k, payload)
		}
	}
	return len(b.rest) > 0
}

func (b *blobReader) Read(into []byte) (int, error) {
	if !b.fill() {
		return 0, b.err
	}
	n := copy(into, b.rest)
	b.rest = b.rest[n:]
	return n, nil
}

// WriteTo spares io.Copy a buffer.
func (b *blobReader) WriteTo(w io.Writer) (total int64, err error) {
	for err == nil && b.fill() {
		var n int
		n, err = w.Write(b.rest)
		b.rest, total = nil, total+int64(n)
	}
	if err == nil && !errors.Is(b.err, io.EOF) {
		err = b.err
	}
	return total, err
}
