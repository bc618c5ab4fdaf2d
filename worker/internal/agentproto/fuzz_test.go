package agentproto

import (
	"bytes"
	"io"
	"runtime"
	"testing"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"

	"github.com/sandfleet/sandfleet/schema"
)

func reading(wire []byte) *Stream { return NewStream(recorded{wire: bytes.NewBuffer(wire)}) }

func encode(t testing.TB, messages ...proto.Message) []byte {
	var wire bytes.Buffer
	if err := NewStream(recorded{wire: &wire}).Send(messages...); err != nil {
		t.Fatal(err)
	}
	return wire.Bytes()
}

// Any bytes give frames that can be sent on unchanged, and a blob that is whole only if a frame said so.
func FuzzFrames(f *testing.F) {
	f.Add(encode(f, Blob([]byte("content"))...))
	f.Add(encode(f, &Frame{Body: &Frame_Data{[]byte("half")}}, Fail(schema.Errorf(schema.CodeNotFound, "no"))))
	f.Add(encode(f, Files([]*FileInfo{{Path: []byte("a"), Metadata: map[string]string{"k": "v"}}})...))
	f.Add(encode(f, &Frame{Body: &Frame_Command{&Command{Program: &Program{Args: []string{"sh"}, Step: &Step{}}, Exit: &Exit{}}}}))
	f.Add([]byte("\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01"))
	f.Fuzz(func(t *testing.T, wire []byte) {
		var want []byte
		whole, inBlob := false, true
		for stream, frame := reading(wire), new(Frame); stream.Receive(frame) == nil; frame = new(Frame) {
			var again Frame
			if err := reading(encode(t, frame)).Receive(&again); err != nil || !proto.Equal(frame, &again) {
				t.Fatalf("%v came back as %v, with error %v", frame, &again, err)
			}
			if inBlob {
				_, inBlob = frame.Body.(*Frame_Data)
				want, whole = append(want, frame.GetData()...), frame.GetDone() != nil
			}
		}
		var copied bytes.Buffer
		_, copyErr := io.Copy(&copied, reading(wire).ReadBlob())
		read, readErr := io.ReadAll(reading(wire).ReadBlob())
		if !bytes.Equal(read, want) || !bytes.Equal(copied.Bytes(), want) || whole != (readErr == nil) || whole != (copyErr == nil) {
			t.Errorf("read %q (%v) and copied %q (%v), want %q, whole: %v", read, readErr, &copied, copyErr, want, whole)
		}
	})
}

// A frame takes little more memory than the wire, whatever it repeats. Each byte of path is the number of a field, within the one before.
func FuzzLargeFrame(f *testing.F) {
	f.Add([]byte{3}, []byte("data"), uint8(22))
	f.Add([]byte{13}, []byte("\x12\x00"), uint8(22))   // empty changes
	f.Add([]byte{9, 1}, []byte("\x22\x00"), uint8(22)) // a command's empty arguments
	f.Add([]byte{10}, []byte("\x52\x00"), uint8(22))   // a file's empty metadata
	f.Add([]byte{}, []byte("\x42\x00\x52\x00"), uint8(22))
	f.Fuzz(func(t *testing.T, path, unit []byte, doublings uint8) {
		wire := bytes.Repeat(unit, min(1<<(doublings%24), LargestOutput/max(len(unit), 1)))
		for i := min(len(path), 4) - 1; i >= 0; i-- {
			wire = protowire.AppendBytes(protowire.AppendTag(nil, protowire.Number(path[i]), protowire.BytesType), wire)
		}
		stream := reading(protowire.AppendBytes(nil, wire))
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		_ = stream.Receive(new(Frame))
		runtime.ReadMemStats(&after)
		if took := int(after.TotalAlloc - before.TotalAlloc); took > 3*len(wire)+2*LargestOutput {
			t.Errorf("a frame of %d bytes took %d", len(wire), took)
		}
	})
}
