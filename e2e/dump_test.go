//go:build linux

package e2e

import (
	"errors"
	"maps"
	"strings"
	"testing"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

// streamDump is a stream with its messages and consumers. A copy of NATS's own
// files would not do as a fixture, since what they hold expires by the calendar.
type streamDump struct {
	Config    jetstream.StreamConfig
	Messages  []*jetstream.RawStreamMsg
	Consumers []*jetstream.ConsumerInfo
}

func openJetStream(t *testing.T, url string) jetstream.JetStream {
	t.Helper()
	nc, err := nats.Connect(url)
	check(t, err)
	t.Cleanup(nc.Close)
	js, err := jetstream.New(nc)
	check(t, err)
	return js
}

func dumpStreams(t *testing.T, url string) (dumps []streamDump) {
	t.Helper()
	js := openJetStream(t, url)
	streams := js.ListStreams(t.Context())
	for info := range streams.Info() {
		dump := streamDump{Config: info.Config}
		stream, err := js.Stream(t.Context(), info.Config.Name)
		check(t, err)
		for seq := uint64(1); seq <= info.State.LastSeq; seq++ {
			if msg, err := stream.GetMsg(t.Context(), seq); !errors.Is(err, jetstream.ErrMsgNotFound) {
				check(t, err)
				dump.Messages = append(dump.Messages, msg)
			}
		}
		consumers := stream.ListConsumers(t.Context())
		for consumer := range consumers.Info() {
			dump.Consumers = append(dump.Consumers, consumer)
		}
		check(t, consumers.Err())
		dumps = append(dumps, dump)
	}
	check(t, streams.Err())
	return dumps
}

// restore stores each message again, and takes each consumer as far as it had got.
func (d streamDump) restore(t *testing.T, js jetstream.JetStream) {
	t.Helper()
	stream, err := js.CreateStream(t.Context(), d.Config)
	check(t, err)
	dumpedSeq := map[string]uint64{}
	for _, msg := range d.Messages {
		maps.DeleteFunc(msg.Header, func(name string, _ []string) bool { return strings.HasPrefix(name, "Nats-Expected-") })
		_, err := js.PublishMsg(t.Context(), &nats.Msg{Subject: msg.Subject, Header: msg.Header, Data: msg.Data})
		check(t, err)
		dumpedSeq[msg.Subject] = msg.Sequence
	}
	for _, info := range d.Consumers {
		consumer, err := stream.CreateConsumer(t.Context(), info.Config)
		check(t, err)
		var givenBack []jetstream.Msg
		for range consumer.CachedInfo().NumPending - info.NumPending {
			msg, err := consumer.Next()
			check(t, err)
			if dumpedSeq[msg.Subject()] <= info.AckFloor.Stream {
				check(t, msg.DoubleAck(t.Context()))
			} else {
				givenBack = append(givenBack, msg)
			}
		}
		for _, msg := range givenBack {
			check(t, msg.Nak())
		}
	}
}
