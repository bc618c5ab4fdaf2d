package httpapi

import (
	"errors"
	"io"
	"net/http"
	"strings"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"

	"github.com/sandfleet/sandfleet/internal/filetree"
	"github.com/sandfleet/sandfleet/internal/wire"
	"github.com/sandfleet/sandfleet/schema"
)

func getLayer(c *call) error {
	layer, err := c.tenant.GetLayer(c.ctx(), c.tier, c.r.PathValue("digest"))
	return c.answer(http.StatusOK, layer, err)
}

func putLayer(c *call) error {
	if c.r.ContentLength > filetree.MaxBytes {
		return schema.Errorf(schema.CodeTooLarge, "the layer has %d bytes, and may have %d GiB", c.r.ContentLength, filetree.MaxBytes>>30)
	}
	body, err := decodeBody(c.r)
	if err != nil {
		return err
	}
	defer body.Close()
	layer, err := c.tenant.PutLayer(c.ctx(), c.tier, c.r.PathValue("digest"), body)
	return c.answer(http.StatusOK, layer, err)
}

// maxZstdWindow bounds the memory of one upload. It is also the most that the zstd command takes by default.
const maxZstdWindow = 128 << 20

func decodeBody(r *http.Request) (io.ReadCloser, error) {
	body := uploadedBody{r.Body}
	switch encoding := strings.ToLower(strings.Join(r.Header["Content-Encoding"], ",")); encoding {
	case "", "identity":
		return io.NopCloser(body), nil
	case "gzip", "x-gzip":
		return &decodedBody{encoding: encoding, open: func() (io.ReadCloser, error) { return gzip.NewReader(body) }}, nil
	case "zstd":
		return &decodedBody{encoding: encoding, open: func() (io.ReadCloser, error) {
			decoder, err := zstd.NewReader(body, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(maxZstdWindow))
			return decoder.IOReadCloser(), err
		}}, nil
	default:
		return nil, wire.Invalid("", "the Content-Encoding is %.50q; send the tar as it is, or with gzip or zstd", encoding)
	}
}

// decodedBody reads nothing until it is read, so that a refusal can come before the body.
type decodedBody struct {
	encoding string
	open     func() (io.ReadCloser, error)
	decoder  io.ReadCloser
}

func (b *decodedBody) Read(p []byte) (int, error) {
	if b.decoder == nil {
		decoder, err := b.open()
		if err != nil {
			return 0, b.blame(err)
		}
		b.decoder = decoder
	}
	n, err := b.decoder.Read(p)
	if err != nil && !errors.Is(err, io.EOF) {
		err = b.blame(err)
	}
	return n, err
}

func (b *decodedBody) blame(err error) error {
	if refusal, ok := errors.AsType[*schema.Error](err); ok {
		return refusal
	}
	return wire.Invalid("", "the body cannot be read as %s, which its Content-Encoding names: %v", b.encoding, err)
}

func (b *decodedBody) Close() error {
	if b.decoder == nil {
		return nil
	}
	return b.decoder.Close()
}
