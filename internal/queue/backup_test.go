package queue

import (
	"bytes"
	"encoding/json"
	"errors"
	"testing"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
)

// restoreTo restores an archive into a stand-in for a stream's leader, whose subscription
// reaches the caller's server as much later than its answer as `late` says. It returns what arrived.
func restoreTo(t *testing.T, late time.Duration, archive []byte) ([]byte, error) {
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	s, err := server.NewServer(&server.Options{Host: "127.0.0.1", Port: server.RANDOM_PORT, NoSigs: true, NoLog: true})
	check(err)
	s.Start()
	t.Cleanup(s.Shutdown)
	if !s.ReadyForConnections(time.Minute) {
		t.Fatal("NATS did not start")
	}
	leader, err := nats.Connect(s.ClientURL())
	check(err)
	t.Cleanup(leader.Close)

	chunks := make(chan []byte, 100)
	_, err = leader.Subscribe("$JS.API.STREAM.RESTORE."+notesStream, func(call *nats.Msg) {
		_ = call.Respond([]byte(`{"deliver_subject": "chunks"}`))
		if Sleep(t.Context(), late) {
			_, _ = leader.Subscribe("chunks", func(chunk *nats.Msg) {
				chunks <- chunk.Data
				_ = chunk.Respond(nil)
			})
		}
	})
	check(errors.Join(err, leader.Flush()))

	q, err := ForDispatcher(Server{URL: s.ClientURL()}, hclog.NewNullLogger())
	check(err)
	t.Cleanup(q.Close)
	err = q.Streams.Restore(t.Context(), notesStream, StreamHead{json.RawMessage("{}"), json.RawMessage("{}")}, bytes.NewReader(archive))
	var arrived []byte
	for len(chunks) > 0 {
		arrived = append(arrived, <-chunks...)
	}
	return arrived, err
}

func TestARestoreWaitsForTheLeadersSubscription(t *testing.T) {
	t.Parallel()
	archive := bytes.Repeat([]byte("archive"), 400_000)
	if arrived, err := restoreTo(t, 300*time.Millisecond, archive); err != nil || !bytes.Equal(arrived, archive) {
		t.Errorf("%d bytes of %d arrived, with error %v", len(arrived), len(archive), err)
	}
}

func TestARestoreThatNobodyTakesFails(t *testing.T) {
	t.Parallel()
	if _, err := restoreTo(t, time.Hour, []byte("archive")); !errors.Is(err, nats.ErrNoResponders) {
		t.Errorf("got error %v", err)
	}
}
