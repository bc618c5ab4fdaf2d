package guest

import (
	"bytes"
	"context"
	"encoding/json"
	"strings"

	"github.com/sandfleet/sandfleet/schema"
)

// inlineStdin is how much input goes out with the call itself.
const inlineStdin = 32 << 10

// Sink receives what a program produces, in order. None of it can be trusted.
type Sink interface {
	Stdout(data []byte)
	Stderr(data []byte)
	// Output gets nil for a value that was too large to send.
	Output(bundle []byte, lastExpression bool)
	Exception(schema.Exception)
}

// Process is a started Program.
type Process struct {
	// PID is its id inside the sandbox.
	PID int

	x *exchange
}

// Start returns once the program runs. The caller must then call Wait, which
// ctx also bounds. A failure with no answer from the guest leaves it unknown
// whether the program began.
func (c *Client) Start(ctx context.Context, program Program, code string, stdin []byte) (*Process, error) {
	blobs := [][]byte{[]byte(code)}
	if len(stdin) <= inlineStdin {
		blobs = append(blobs, stdin)
	}
	x, err := c.begin(ctx, call{Op: opRun, Program: &program}, blobs...)
	if err != nil {
		return nil, err
	}
	if len(stdin) > inlineStdin {
		go writeBlob(x, bytes.NewReader(stdin)) //nolint:errcheck // a program need not read it all
	}
	p := &Process{x: x}
	if err := x.expect(kindStarted, &p.PID); err != nil {
		x.end()
		return nil, err
	}
	return p, nil
}

// Wait passes on the program's output until it ends.
func (p *Process) Wait(sink Sink) (exit Exit, err error) {
	defer p.x.end()
	for {
		k, payload, err := p.x.next()
		if err != nil {
			return exit, err
		}
		switch k {
		case kindStdout:
			sink.Stdout(payload)
		case kindStderr:
			sink.Stderr(payload)
		case kindOutput, kindValue:
			sink.Output(payload, k == kindValue)
		case kindOversized:
			sink.Output(nil, false)
		case kindException:
			if fields := strings.SplitN(strings.ToValidUTF8(string(payload), "\uFFFD"), "\x00", 3); len(fields) == 3 {
				sink.Exception(schema.Exception{Name: fields[0], Message: fields[1], Traceback: fields[2]})
			}
		case kindReply:
			err = json.Unmarshal(payload, &exit)
			return exit, err
		default:
			return exit, unexpected(k, payload)
		}
	}
}

// Stop kills a program and what it started. An interpreter that keeps
// variables is interrupted instead, and killed only if that does not work.
func (c *Client) Stop(ctx context.Context, pid int) error {
	return c.do(ctx, call{Op: opStop, PID: pid}, nil)
}

// Signal signals a program's process group.
func (c *Client) Signal(ctx context.Context, pid, signal int) error {
	return c.do(ctx, call{Op: opSignal, PID: pid, Signal: signal}, nil)
}

// Input writes to the standard input of a program with KeepStdin.
func (c *Client) Input(ctx context.Context, pid int, data []byte, last bool) error {
	return c.do(ctx, call{Op: opInput, PID: pid, Last: last}, nil, data)
}
