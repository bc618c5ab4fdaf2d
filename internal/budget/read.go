package budget

import (
	"bytes"
	"context"
	"io"
)

// itemBytes is about what each string of a JSON body takes once decoded, besides its text.
const itemBytes = 32

// ReadJSON reads a request's body to its end, and leaves room for it on the call's
// claim. The size is the stated one, or negative. The caller bounds the reader.
func ReadJSON(ctx context.Context, r io.Reader, size int64) (body []byte, err error) {
	claim := Of(ctx)
	if size < 0 {
		// ReadAll holds the parts and the whole at once.
		if body, err = io.ReadAll(Metered(ctx, r, 2)); err == nil {
			claim.Give(int64(len(body)))
		}
	} else if err = claim.Ask(ctx, size); err == nil {
		// The end must be seen, or a server would not watch for a hang-up.
		whole := bytes.NewBuffer(make([]byte, 0, size+bytes.MinRead))
		_, err = whole.ReadFrom(r)
		body = whole.Bytes()
	}
	if err != nil {
		return nil, err
	}
	quotes := bytes.Count(body, []byte(`"`)) - bytes.Count(body, []byte(`\"`))
	return body, claim.Ask(ctx, int64(quotes/2*itemBytes))
}

// Metered takes each byte that is read so many times over, for a reader whose consumer keeps copies.
func Metered(ctx context.Context, r io.Reader, copies int64) io.Reader {
	return &metered{ctx, r, copies}
}

type metered struct {
	ctx context.Context
	io.Reader
	copies int64
}

func (m *metered) Read(p []byte) (int, error) {
	n, err := m.Reader.Read(p)
	if refusal := Of(m.ctx).Ask(m.ctx, int64(n)*m.copies); refusal != nil {
		return 0, refusal
	}
	return n, err
}

// MeteredWriter is Metered for a writer that keeps what it is given.
func MeteredWriter(ctx context.Context, w io.Writer, copies int64) io.Writer {
	return meteredWriter{ctx, w, copies}
}

type meteredWriter struct {
	ctx    context.Context
	to     io.Writer
	copies int64
}

func (m meteredWriter) Write(p []byte) (int, error) {
	if err := Of(m.ctx).Take(m.ctx, int64(len(p))*m.copies); err != nil {
		return 0, err
	}
	return m.to.Write(p)
}
