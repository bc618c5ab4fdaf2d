// Package agentproto is the protocol between the host and a sandbox's agent.
// agent.proto describes it, and `make proto` turns that into Go.
package agentproto

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"strings"
	"time"

	"google.golang.org/protobuf/encoding/protodelim"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/sandfleet/sandfleet/schema"
)

// Version is that of the protocol. An agent that says less lacks the later additions.
const Version = 6

const (
	// ChunkBytes is the most data that is sent in one frame of a blob or of output.
	ChunkBytes = 64 << 10
	// LargestOutput bounds a rich output, and so what either side holds for the other.
	LargestOutput = 16 << 20
	// MostEntries bounds a listing.
	MostEntries = 20_000
	// ReadBytes bounds the output, or the names, in the answer to a Read.
	ReadBytes = 2 * ChunkBytes
	// WindowBytes is the most that a stream can have sent and its reader not yet taken.
	WindowBytes = 256 << 10
)

// Stream carries one call.
type Stream struct {
	net.Conn
	in *bufio.Reader
}

// NewStream takes over a stream of a Mux.
func NewStream(conn net.Conn) *Stream { return &Stream{conn, bufio.NewReaderSize(conn, 512)} }

// Read is for a stream that has gone over to raw bytes.
func (s *Stream) Read(into []byte) (int, error) { return s.in.Read(into) }

// CloseWrite is Close, which in a Mux ends only this direction.
func (s *Stream) CloseWrite() error { return s.Close() }

// Send writes messages in one piece.
func (s *Stream) Send(messages ...proto.Message) error {
	var buffer bytes.Buffer
	for _, message := range messages {
		if _, err := protodelim.MarshalTo(&buffer, message); err != nil {
			return err
		}
	}
	_, err := s.Write(buffer.Bytes())
	return err
}

// Receive reads one message.
func (s *Stream) Receive(message proto.Message) error {
	size, err := binary.ReadUvarint(s.in)
	if err != nil {
		return err
	}
	if size > LargestOutput+ChunkBytes {
		return fmt.Errorf("a message has %d bytes, and may have %d", size, LargestOutput+ChunkBytes)
	}
	wire := make([]byte, size)
	if _, err := io.ReadFull(s.in, wire); err == io.EOF { //nolint:errorlint // ReadFull gives it bare
		return io.ErrUnexpectedEOF
	} else if err != nil {
		return err
	}
	if size > 2*mostFields && countFields(wire, message.ProtoReflect().Descriptor()) > mostFields {
		return fmt.Errorf("a message may have %d fields", mostFields)
	}
	return proto.Unmarshal(wire, message)
}

// mostFields bounds a message's memory: a field takes two bytes to send, and may take 200 to hold.
const mostFields = 1 << 16

// countFields counts those within others too. It leaves what is malformed to Unmarshal.
func countFields(wire []byte, of protoreflect.MessageDescriptor) (count int) {
	for len(wire) > 0 && count <= mostFields {
		number, kind, n := protowire.ConsumeField(wire)
		if n < 0 {
			break
		}
		if field := of.Fields().ByNumber(number); kind == protowire.BytesType && field != nil && field.Message() != nil {
			_, _, tag := protowire.ConsumeTag(wire)
			inner, _ := protowire.ConsumeBytes(wire[tag:])
			count += countFields(inner, field.Message())
		}
		wire, count = wire[n:], count+1
	}
	return count
}

// Done returns the frame that ends a blob, a list, or a call with nothing to say.
func Done() *Frame { return &Frame{Body: &Frame_Done{&Empty{}}} }

// Fail returns the frame for an error. Only a *schema.Error keeps a code.
func Fail(err error) *Frame {
	refusal, ok := errors.AsType[*schema.Error](err)
	if !ok {
		refusal = &schema.Error{Message: err.Error()}
	}
	return &Frame{Body: &Frame_Failure{&Failure{
		Code: string(refusal.Code), Message: strings.ToValidUTF8(refusal.Message, "\uFFFD"), Field: refusal.Field,
	}}}
}

// Unexpected turns a frame that ends a call early into an error.
func (f *Frame) Unexpected() error {
	switch failure := f.GetFailure(); {
	case failure == nil:
		return fmt.Errorf("the agent sent an unexpected %T", f.GetBody())
	case failure.Code == "":
		return fmt.Errorf("agent: %.1000s", failure.Message)
	default:
		return &schema.Error{Code: schema.Code(failure.Code), Message: failure.Message, Field: failure.Field}
	}
}

// Rehearse has the protobuf library prepare for a job's messages, which it would otherwise do while the job waits.
func Rehearse() {
	for _, message := range []proto.Message{
		&Call{Op: &Call_Run{&Program{Env: map[string]string{"": ""}}}}, &Frame{Body: &Frame_Event{&Event{Exit: &Exit{}}}},
	} {
		encoded, _ := proto.Marshal(message)
		_ = proto.Unmarshal(encoded, message)
	}
}

// LongAgo is a deadline that ends every wait at once.
var LongAgo = time.Unix(1, 0)
