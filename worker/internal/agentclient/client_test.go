package agentclient

import (
	"bytes"
	"context"
	"net"
	"testing"

	"go.uber.org/goleak"
	"google.golang.org/protobuf/encoding/protodelim"
	"google.golang.org/protobuf/proto"

	"github.com/sandfleet/sandfleet/schema"
	pb "github.com/sandfleet/sandfleet/worker/internal/agentproto"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// scripted returns a client whose agent greets it, and answers every other call with the same bytes.
func scripted(t *testing.T, answer []byte) *Client {
	client, err := Connect(t.Context(), func(context.Context) (pb.Mux, error) {
		ours, theirs := net.Pipe()
		server := pb.AgentSession(theirs)
		go func() {
			for next := frames(&pb.Frame{Body: &pb.Frame_Hello{Hello: &pb.Hello{Version: pb.Version + 1}}}); ; next = answer {
				stream, err := server.Accept()
				if err != nil {
					return
				}
				_, _ = stream.Write(next)
				_ = stream.Close()
			}
		}()
		return pb.HostSession(ours), nil
	})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(client.Close)
	return client
}

type counter struct{ bytes int }

func (c *counter) Stdout(data []byte)         { c.bytes += len(data) }
func (c *counter) Stderr(data []byte)         { c.bytes += len(data) }
func (c *counter) Output(data []byte, _ bool) { c.bytes += len(data) }
func (c *counter) Exception(schema.Exception) {}

func frames(all ...proto.Message) []byte {
	var buffer bytes.Buffer
	for _, frame := range all {
		_, _ = protodelim.MarshalTo(&buffer, frame)
	}
	return buffer.Bytes()
}

func event(e *pb.Event) *pb.Frame { return &pb.Frame{Body: &pb.Frame_Event{Event: e}} }

var started = &pb.Frame{Body: &pb.Frame_Started{Started: 2}}

// Whatever an agent sends, the client returns, and passes on no more than it got or asked for.
func FuzzClient(f *testing.F) {
	f.Add(frames(started, event(&pb.Event{Data: []byte("out")}), event(&pb.Event{Number: 1, Exit: &pb.Exit{Code: 1}})))
	f.Add(append(frames(&pb.Frame{Body: &pb.Frame_Match{Match: &pb.Match{Fits: true}}}), frames(pb.Blob([]byte("0123456789"))...)...))
	f.Add(frames(pb.Fail(schema.Errorf(schema.CodeNotFound, "no"))))
	f.Add([]byte("\xff\xff\xff\xff\x01"))
	f.Fuzz(func(t *testing.T, answer []byte) {
		client, sink := scripted(t, answer), &counter{}
		if process, err := client.Start(t.Context(), &pb.Program{}, "", nil); err == nil {
			_, _ = process.Wait(t.Context(), sink)
		}
		const room = 8
		collected, files := 0, client.Files(schema.Unprivileged)
		_ = files.Collect(t.Context(), nil, room, func(file schema.File) { collected += len(file.Bytes) }, func(string) {})
		_, _ = files.List(t.Context(), "")
		_, _ = client.Commands(t.Context())
		if sink.bytes > len(answer) || collected > room {
			t.Errorf("passed on %d bytes of output and %d of files", sink.bytes, collected)
		}
	})
}

func TestAGapInAJobsOutputIsAFault(t *testing.T) {
	client := scripted(t, frames(started, event(&pb.Event{Number: 1, Exit: &pb.Exit{}})))
	process, err := client.Start(t.Context(), &pb.Program{}, "", nil)
	if err != nil {
		t.Fatal(err)
	}
	if exit, err := process.Wait(t.Context(), &counter{}); err == nil {
		t.Errorf("it ended with %v", exit)
	}
}
