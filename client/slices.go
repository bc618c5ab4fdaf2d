package client

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strconv"

	"github.com/nats-io/nats.go"

	"github.com/sandfleet/sandfleet/internal/wire"
	"github.com/sandfleet/sandfleet/schema"
)

// upload sends content in slices, and returns the answer of the call that it is for.
func (x *exchange) upload(opening wire.Upload, content io.Reader) (*nats.Msg, error) {
	body, _ := json.Marshal(opening)
	reply, err := x.call(wire.OpUpload, body)
	if err != nil {
		return nil, err
	}
	var slot wire.UploadSlot
	if json.Unmarshal(reply.Data, &slot) != nil || slot.SliceBytes <= 0 {
		return nil, errors.New("the dispatcher gave no place to upload to")
	}
	var data bytes.Buffer
	for offset := 0; ; offset += data.Len() {
		x.pending = true
		data.Reset()
		if _, err := data.ReadFrom(io.LimitReader(content, int64(min(slot.SliceBytes, x.room())))); err != nil {
			return nil, fmt.Errorf("read what to upload: %w", err)
		}
		header := nats.Header{wire.HeaderOffset: {strconv.Itoa(offset)}}
		reply, err = x.request(&nats.Msg{Subject: slot.Subject, Header: header, Data: data.Bytes()})
		if err != nil || data.Len() == 0 {
			return reply, err
		}
	}
}

// follow writes out a reply, and the slices that come after it.
func (x *exchange) follow(reply *nats.Msg, w io.Writer) (err error) {
	for {
		next := reply.Header.Get(wire.HeaderNext)
		x.pending = next != ""
		if _, err := w.Write(reply.Data); err != nil || next == "" {
			return err
		}
		if reply, err = x.request(&nats.Msg{Subject: next}); x.ctx.Err() != nil {
			return x.ctx.Err()
		} else if err != nil {
			// The cause is not wrapped: the call was served, so this must not pass for an unsent one.
			return &linkError{err: fmt.Errorf("the answer broke off: %s", err.Error())}
		}
	}
}

func (t *natsTransport) download(ctx context.Context, c call, w io.Writer) error {
	x, err := t.begin(ctx, nil)
	if err != nil {
		return err
	}
	defer x.end()
	reply, err := x.call(c.op, envelope(c, 0))
	if err != nil {
		return err
	}
	return x.follow(reply, w)
}

// whole returns an answer as it is, or the result that it only summarizes.
func (x *exchange) whole(answer []byte) ([]byte, error) {
	var summary struct {
		ID   string `json:"id"`
		Size int64  `json:"size_bytes"`
	}
	if !bytes.Contains(answer, []byte(`"size_bytes"`)) || json.Unmarshal(answer, &summary) != nil || summary.ID == "" || summary.Size == 0 {
		return answer, nil
	}
	x.emit = nil
	data := make([]byte, 0, min(summary.Size, schema.MaxBodyBytes))
	for int64(len(data)) < summary.Size {
		reply, err := x.call(wire.OpRead, envelope(call{id: summary.ID}, int64(len(data))))
		if err == nil && len(reply.Data) == 0 {
			err = io.ErrUnexpectedEOF
		}
		if err != nil {
			// The cause is not wrapped: the program ran, so this must not pass for a refusal or an unsent call.
			return nil, &linkError{err: fmt.Errorf("execution %s ended, but reading its result failed: %s", summary.ID, err.Error())}
		}
		data = append(data, reply.Data...)
	}
	return data, nil
}

func (t *natsTransport) read(ctx context.Context, c call, want schema.FileType, w io.Writer) error {
	x, err := t.begin(ctx, nil)
	if err != nil {
		return err
	}
	defer x.end()
	var version string
	for offset := int64(0); ; {
		reply, err := x.call(c.op, envelope(c, offset))
		if err != nil {
			return err
		}
		if err := checkType(c.path, reply.Header, want); err != nil {
			return err
		}
		if offset > 0 && version != reply.Header.Get(wire.HeaderVersion) {
			return schema.Errorf(schema.CodeConflict, "%q changed while it was read; read it again", c.path)
		}
		if _, err := w.Write(reply.Data); err != nil {
			return err
		}
		version, offset = reply.Header.Get(wire.HeaderVersion), offset+int64(len(reply.Data))
		if size, _ := strconv.ParseInt(reply.Header.Get(wire.HeaderSize), 10, 64); offset >= size || len(reply.Data) == 0 {
			return nil
		}
	}
}
