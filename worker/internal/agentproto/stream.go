// Package agentproto is the protocol between the host and a sandbox's agent.
// agent.proto describes it, and `make proto` turns that into Go.
package agentproto

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"net"
	"strings"
	"time"

	"google.golang.org/protobuf/encoding/protodelim"
	"google.golang.org/protobuf/proto"

	"github.com/sandfleet/sandfleet/schema"
)

// Version is that of the protocol. An agent that says less lacks the later additions.
const Version = 5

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

// NewStream takes over a yamux stream.
func NewStream(conn net.Conn) *Stream { return &Stream{conn, bufio.NewReaderSize(conn, 512)} }

// Read is for a stream that has gone over to raw bytes.
func (s *Stream) Read(into []byte) (int, error) { return s.in.Read(into) }

// CloseWrite is Close, which in yamux ends only this direction.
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
	return protodelim.UnmarshalOptions{MaxSize: LargestOutput + ChunkBytes}.UnmarshalFrom(s.in, message)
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
