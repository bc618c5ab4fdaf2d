package natsapi

import (
	"io"

	"github.com/nats-io/nats.go"

	"github.com/sandfleet/sandfleet/internal/wire"
)

// download sends all but the last slice of what write writes, and returns that one as the
// call's answer. Each before it names a subject of this dispatcher's at which to ask for the
// next, so the answer is made once, and no faster than the caller takes it.
func (c *call) download(write func(io.Writer) error) (any, error) {
	w := &downloadWriter{call: c}
	defer w.close()
	err := write(w)
	return slice{data: w.held}, err
}

func (c *call) downloadJSON(answer any) (any, error) {
	return c.download(func(w io.Writer) error {
		data, err := wire.Marshal(answer)
		if err == nil {
			_, err = w.Write(data)
		}
		return err
	})
}

type downloadWriter struct {
	*call
	sub  *nats.Subscription
	held []byte
}

func (w *downloadWriter) Write(p []byte) (n int, err error) {
	for n < len(p) {
		if len(w.held) >= w.room() {
			if err := w.send(); err != nil {
				return n, err
			}
		}
		more := min(w.room()-len(w.held), len(p)-n)
		w.held, n = append(w.held, p[n:n+more]...), n+more
	}
	return n, nil
}

// send returns once the caller has asked for another slice.
func (w *downloadWriter) send() (err error) {
	if w.sub == nil {
		if w.sub, err = w.openSlices(wire.OpRead); err != nil {
			return err
		}
	}
	if err := w.nc.PublishMsg(&nats.Msg{Subject: w.reply, Header: nats.Header{wire.HeaderNext: {w.sub.Subject}}, Data: w.held}); err != nil {
		return err
	}
	w.held = w.held[:0]
	_, err = w.nextRequest(w.sub, "download")
	return err
}

func (w *downloadWriter) close() {
	if w.sub != nil {
		w.closeSlices(w.sub)
	}
}
