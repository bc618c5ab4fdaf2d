package agentproto

import (
	"errors"
	"fmt"
	"io"
	"slices"

	"google.golang.org/protobuf/proto"
)

// Blob returns the frames of a blob that is in memory.
func Blob(content []byte) (frames []proto.Message) {
	for chunk := range slices.Chunk(content, ChunkBytes) {
		frames = append(frames, &Frame{Body: &Frame_Data{chunk}})
	}
	return append(frames, Done())
}

// SendBlob sends all of content. If reading it fails, the blob has no end.
func (s *Stream) SendBlob(content io.Reader) error {
	if _, err := io.Copy(blobWriter{s}, content); err != nil {
		return err
	}
	return s.Send(Done())
}

type blobWriter struct{ stream *Stream }

func (b blobWriter) Write(data []byte) (sent int, err error) {
	for chunk := range slices.Chunk(data, ChunkBytes) {
		if err := b.stream.Send(&Frame{Body: &Frame_Data{chunk}}); err != nil {
			return sent, err
		}
		sent += len(chunk)
	}
	return sent, nil
}

// ErrCutShort is wrapped by the error of a blob whose stream broke.
var ErrCutShort = errors.New("the data was cut short")

// ReadBlob returns a reader of the next blob. Only its end gives io.EOF, so a
// broken stream never passes for a short file.
func (s *Stream) ReadBlob() io.Reader { return &blobReader{stream: s} }

type blobReader struct {
	stream *Stream
	rest   []byte
	err    error
}

// fill reports whether there is data in rest, reading a frame if it must.
func (b *blobReader) fill() bool {
	for len(b.rest) == 0 && b.err == nil {
		var frame Frame
		if err := b.stream.Receive(&frame); err != nil {
			b.err = fmt.Errorf("%w: %v", ErrCutShort, err) //nolint:errorlint // must not match io.EOF
			break
		}
		switch body := frame.Body.(type) {
		case *Frame_Data:
			b.rest = body.Data
		case *Frame_Done:
			b.err = io.EOF
		default:
			b.err = frame.Unexpected()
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

// Files returns the frames of a listing's entries.
func Files(entries []*FileInfo) (frames []proto.Message) {
	for _, entry := range entries {
		frames = append(frames, &Frame{Body: &Frame_File{entry}})
	}
	return frames
}
