package agentclient

import (
	"bytes"
	"encoding/json"
	"io"
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"

	"github.com/sandfleet/sandfleet/schema"
	pb "github.com/sandfleet/sandfleet/worker/internal/agentproto"
)

// However often an agent repeats an answer, a call returns no more than its bound, and only what can be passed on as JSON.
func FuzzRepeatedAnswer(f *testing.F) {
	const mostRepeated = 8 << 20
	file := &pb.FileInfo{Path: []byte("/a\xff"), ModifiedSeconds: 1 << 40, ModifiedNanos: -1, Metadata: map[string]string{"k": "v"}}
	changes := &pb.Changes{Folder: bytes.Repeat([]byte("f"), 1000), Changes: []*pb.Changes_Change{{Type: "create", Name: []byte("a")}}}
	for _, seed := range []*pb.Frame{
		{Body: &pb.Frame_File{File: file}},
		{Body: &pb.Frame_Changes{Changes: changes}},
		{Body: &pb.Frame_Data{Data: []byte("data")}},
		{Body: &pb.Frame_Command{Command: &pb.Command{Program: &pb.Program{Args: []string{"sh"}}}}},
		event(&pb.Event{Data: []byte("out")}),
	} {
		f.Add(frames(seed), uint8(2))
	}
	f.Add(frames(event(&pb.Event{Exit: &pb.Exit{Fault: strings.Repeat("x", 2000)}})), uint8(12))
	f.Add(frames(&pb.Frame{Body: &pb.Frame_Command{Command: &pb.Command{Program: &pb.Program{Args: make([]string, 300)}}}}), uint8(12))
	f.Fuzz(func(t *testing.T, unit []byte, doublings uint8) {
		answer := append(bytes.Repeat(unit, min(1<<(doublings%13), mostRepeated/max(len(unit), 1))), frames(pb.Done())...)
		// An agent that has not been heard to the end answers no other call.
		ctx, client := t.Context(), func() *Client { return scripted(t, answer) }

		listed, _ := client().Files(schema.Root).List(ctx, "")
		one, _ := client().Files(schema.Root).Stat(ctx, "")
		written, _ := client().Files(schema.Root).Write(ctx, "", strings.NewReader("content"))
		if _, err := json.Marshal(append(listed, one, written)); err != nil || len(listed) > pb.MostEntries {
			t.Errorf("listed %d files, which as JSON give the error %v", len(listed), err)
		}
		commands, _ := client().Commands(ctx)
		items := 0
		for _, command := range commands {
			if items += len(command.GetProgram().GetArgs()); command.GetProgram() == nil {
				t.Errorf("the command %v has no program", command)
			}
		}
		if items > 1<<20 {
			t.Errorf("the commands hold %d arguments", items)
		}
		events, _ := client().Output(ctx, &pb.Read{})
		data, held := 0, 0
		for _, e := range events {
			data, held = data+len(e.Data), held+proto.Size(e)
		}
		if data > pb.ReadBytes || held > mostRepeated/2 {
			t.Errorf("one read gave %d bytes of output, in events of %d", data, held)
		}
		if found, err := client().Changes(ctx, &pb.Read{}); err == nil && len(found.Changes)*len(found.Folder) > pb.ReadBytes {
			t.Errorf("one read gave %d changes in a folder of %d bytes", len(found.Changes), len(found.Folder))
		}
		if tunnel, err := client().Tunnel(ctx, 80); err == nil {
			defer tunnel.Close()
			if n, _ := io.Copy(io.Discard, tunnel); n > int64(len(answer)) {
				t.Errorf("a tunnel gave %d bytes of %d", n, len(answer))
			}
		}
	})
}
