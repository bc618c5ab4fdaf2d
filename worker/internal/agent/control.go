package agent

import (
	"encoding/binary"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	pb "github.com/sandfleet/sandfleet/worker/internal/agentproto"
	"github.com/sandfleet/sandfleet/worker/internal/languages"
)

// A frame on a process's control socket is a kind byte, a big-endian 32-bit
// length and that many bytes, which an interpreter can handle without importing
// anything. The other side is wire.py, or kernel.js.
//
// Once a program has started it holds that side, so nothing read here decides a
// script's verdict.
const (
	controlReady  = 'r' // from a new process: its pid
	controlReseed = 'z' // to it: draw new seeds and, unless it is a kernel, be ready again
	controlStart  = 's' // to it: see startFrame
	controlTaken  = 'a' // to it, after each of published
	controlCell   = 'c' // to a kernel: see cellFrame
	controlBegun  = 'b' // from it: an interrupt will now reach the cell
	controlDone   = 'd' // from it: the cell's exit code
	controlBuffer = 'm' // from it: it wants a buffer; to it: with the memory attached
	controlFull   = 'f' // from it: the buffer has no more room
)

// published are the frames that become events.
var published = map[byte]pb.Event_Kind{'O': pb.Event_OUTPUT, 'V': pb.Event_VALUE, 'X': pb.Event_EXCEPTION, 'L': pb.Event_OVERSIZED}

// ControlFD is the number of the control socket in a process that keeps it.
const ControlFD = 63

// How a waiting process becomes a program.
const (
	startScript   = "script"   // runs main.py itself
	startCase     = "case"     // likewise, and frees its memory as it exits
	startKernel   = "kernel"   // runs cells itself
	startCold     = "cold"     // executes a Python that connects to the agent
	startAttached = "attached" // executes something that speaks on the control socket
	startCommand  = "command"  // executes anything else
)

// notice is a kernel's word on the cell that it runs.
type notice struct {
	done bool
	code int32
}

func (p *process) tell(kind byte, payload []byte) error {
	_, err := p.control.Write(append(binary.BigEndian.AppendUint32([]byte{kind}, uint32(len(payload))), payload...))
	return err
}

func (p *process) hear() (kind byte, payload []byte, err error) {
	var head [5]byte
	if _, err := io.ReadFull(p.control, head[:]); err != nil {
		return 0, nil, err
	}
	size := binary.BigEndian.Uint32(head[1:])
	if size > pb.LargestOutput {
		return 0, nil, fmt.Errorf("a frame of %d bytes is over the limit of %d", size, pb.LargestOutput)
	}
	payload = make([]byte, size)
	_, err = io.ReadFull(p.control, payload)
	return head[0], payload, err
}

// startFrame joins with NUL: how, whether to recheck, folder, process limit, stack
// limit, number of arguments, the arguments, and the variables.
func startFrame(p plan) []byte {
	head := []string{p.how, strconv.FormatBool(p.recheck), p.Dir, strconv.FormatInt(p.Processes, 10), strconv.FormatInt(p.StackBytes, 10), strconv.Itoa(len(p.Argv))}
	return []byte(strings.Join(slices.Concat(head, p.Argv, languages.Settings(p.Env)), "\x00"))
}

// cellFrame holds the numbers of arguments and variables and the code's length, then
// the cell's folder, each argument and each variable, all ended by NUL, then the code and stdin.
func cellFrame(program *pb.Program, code, stdin []byte) []byte {
	frame := fmt.Appendf(nil, "%d %d %d\x00", len(program.Args), len(program.Env), len(code))
	for _, word := range slices.Concat([]string{program.CellDir}, program.Args, languages.Settings(program.Env)) {
		frame = append(append(frame, word...), 0)
	}
	return append(append(frame, code...), stdin...)
}

// listen handles what the process sends, until it hangs up or talks nonsense.
func (p *process) listen() {
	defer p.control.Close()
	for {
		kind, payload, err := p.hear()
		event, isEvent := published[kind]
		switch {
		case err == nil && isEvent:
			p.relay(event, payload)
			_ = p.tell(controlTaken, nil)
		case err == nil && (kind == controlBegun || kind == controlDone):
			code, _ := strconv.ParseInt(string(payload), 10, 32)
			select {
			case p.notices <- notice{kind == controlDone, int32(code)}:
			default:
			}
		case err == nil && kind == controlBuffer:
			p.shareBuffer()
		case err == nil && kind == controlFull:
			p.mu.Lock()
			p.passBuffer()
			p.mu.Unlock()
		default:
			return
		}
	}
}

// relay logs an event after all that the process printed before it.
func (p *process) relay(kind pb.Event_Kind, payload []byte) {
	p.drain()
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.sink != nil {
		p.sink(kind, payload)
	}
}
