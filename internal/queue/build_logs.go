package queue

import (
	"context"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

// A log lies beside its name's entry. To an earlier release it is the deletion of a name that nobody has.
func logSubject(owner, name string) string { return entrySubject(owner, name) + ".log" }

// PutLog replaces the log of the build that made a name's image. An empty one deletes it.
func (c Catalogue) PutLog(ctx context.Context, owner, name string, log []byte) error {
	var options []jetstream.PublishOpt
	if len(log) == 0 {
		if old, err := c.Log(ctx, owner, name); len(old) == 0 {
			return err
		}
		options = append(options, jetstream.WithMsgTTL(DeletedFor))
	}
	_, err := c.store.publish(ctx, &nats.Msg{
		Subject: logSubject(owner, name), Data: pack(struct{}{}, log), Header: nats.Header{jetstream.MsgRollup: {jetstream.MsgRollupSubject}},
	}, options...)
	return err
}

// Log returns an empty one if there is none.
func (c Catalogue) Log(ctx context.Context, owner, name string) ([]byte, error) {
	msg, err := Retry(ctx, func() (*jetstream.RawStreamMsg, error) {
		return c.store.last(ctx, imagesStream, logSubject(owner, name))
	})
	if msg == nil {
		return nil, err
	}
	return unpack(msg.Data, &struct{}{})
}
