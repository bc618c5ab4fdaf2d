package natsapi

import (
	"io"
	"strconv"

	"github.com/nats-io/nats.go"

	"github.com/sandfleet/sandfleet/internal/budget"
	"github.com/sandfleet/sandfleet/internal/wire"
	"github.com/sandfleet/sandfleet/schema"
)

// upload receives a body in slices and then serves the call that it is for.
// The slices go to a subject made for this upload, and so to this dispatcher
// however many there are.
func upload(c *call) (any, error) {
	body, err := decode[wire.Upload](c)
	if err != nil {
		return nil, err
	}
	handle, known := handlers[body.To]
	switch {
	case !known:
		return nil, wire.Invalid("to", "to is %.100q; use exec, submit, batch, session.create, session.exec, session.write, image.create or layer.put", body.To)
	case body.To != wire.OpSessionWrite && (body.ID+body.Path+body.Mode != "" || body.User != "" || body.Metadata != nil):
		return nil, wire.Invalid("id", "id, path, user, mode and metadata go with session.write only; for %s, put them in the uploaded body", body.To)
	case body.To != wire.OpLayerPut && body.LayerTarget != wire.LayerTarget{}:
		return nil, wire.Invalid("digest", "digest and tier go with layer.put only; for %s, put them in the uploaded body", body.To)
	}
	content, err := c.openUpload()
	if err != nil {
		return nil, err
	}
	defer content.close()
	if body.To == wire.OpSessionWrite {
		return c.write(wire.FileTarget{Target: wire.Target{ID: body.ID}, Path: body.Path, User: body.User}, body.FileOptions, content)
	}
	if body.To == wire.OpLayerPut {
		return c.tenant.PutLayer(c.ctx, body.Tier, body.Digest, content)
	}
	if c.body, err = budget.ReadJSON(c.ctx, io.LimitReader(content, schema.MaxBodyBytes+1), -1); err != nil {
		return nil, err
	}
	content.close()
	return handle(c)
}

// uploadReader reads a caller's slices. It answers each message only when it
// wants the next, so the caller goes no faster than the consumer, and the
// call's own answer or refusal goes to whichever message came last.
type uploadReader struct {
	call   *call
	sub    *nats.Subscription
	ack    []byte
	offset int64
	unread []byte
	err    error
}

func (c *call) openUpload() (*uploadReader, error) {
	sub, err := c.openSlices(wire.OpUpload)
	if err != nil {
		return nil, err
	}
	slot, _ := wire.Marshal(wire.UploadSlot{Subject: sub.Subject, SliceBytes: c.room()})
	return &uploadReader{call: c, sub: sub, ack: slot}, nil
}

func (r *uploadReader) close() {
	if r.call != nil {
		r.call.closeSlices(r.sub)
		r.call = nil
	}
}

func (r *uploadReader) Read(p []byte) (int, error) {
	if len(r.unread) == 0 && r.err == nil {
		r.unread, r.err = r.next()
	}
	n := copy(p, r.unread)
	r.unread = r.unread[n:]
	return n, r.err
}

func (r *uploadReader) next() ([]byte, error) {
	c := r.call
	if err := c.nc.Publish(c.reply, r.ack); err != nil {
		return nil, err
	}
	r.ack = []byte("{}")
	msg, err := c.nextRequest(r.sub, "upload")
	if err != nil {
		return nil, err
	}
	if got, want := wire.Header(msg.Header, wire.HeaderOffset), strconv.FormatInt(r.offset, 10); got != "" && got != want {
		return nil, wire.Invalid("offset", "the slice is for offset %.30q, but %s bytes have arrived; start the upload again", got, want)
	}
	if len(msg.Data) == 0 {
		return nil, io.EOF
	}
	r.offset += int64(len(msg.Data))
	return msg.Data, nil
}
