package guest

import (
	"fmt"
	"strconv"
	"strings"
)

// Frames on a process's control socket. The other side is python/_sandfleet/wire.py.
//
// Once a program has started it holds that side, so nothing read here decides a
// script's verdict. It may also send kindOutput, kindValue, kindException and
// kindOversized, and waits for controlTaken after each.
const (
	controlReady  kind = 'r' // from a new process: its pid
	controlReseed kind = 'z' // to it: draw new seeds and be ready again
	controlStart  kind = 's' // to it: see startFrame
	controlTaken  kind = 'a'
	controlCell   kind = 'c' // to a kernel: see cellFrame
	controlBegun  kind = 'b' // from it: an interrupt will now reach the cell
	controlDone   kind = 'd' // from it: the cell's exit code
)

// How a waiting process becomes a program.
const (
	startScript   = "script"   // runs main.py itself
	startCase     = "case"     // likewise, and frees its memory as it exits
	startKernel   = "kernel"   // runs cells itself
	startCold     = "cold"     // executes a Python that connects to the runner
	startAttached = "attached" // executes something that speaks on the control socket
	startCommand  = "command"  // executes anything else
)

// notice is a kernel's word on the cell that it runs.
type notice struct {
	done bool
	code int
}

// startFrame joins with NUL: how, folder, process limit, number of arguments,
// the arguments, and the variables.
func startFrame(how, dir string, processes int64, argv []string, env map[string]string) []byte {
	fields := append([]string{how, dir, strconv.FormatInt(processes, 10), strconv.Itoa(len(argv))}, argv...)
	return []byte(strings.Join(append(fields, settings(env)...), "\x00"))
}

// cellFrame holds the numbers of arguments and variables and the code's length,
// then each argument and variable, all ended by NUL, then the code and stdin.
func cellFrame(program Program, code, stdin []byte) []byte {
	frame := fmt.Appendf(nil, "%d %d %d\x00", len(program.Args), len(program.Env), len(code))
	for _, word := range append(program.Args[:len(program.Args):len(program.Args)], settings(program.Env)...) {
		frame = append(append(frame, word...), 0)
	}
	return append(append(frame, code...), stdin...)
}

// listen handles what the process sends, until it hangs up or talks nonsense.
func (p *process) listen() {
	defer p.control.Close()
	for {
		k, payload, err := readFrame(p.control)
		if err != nil {
			return
		}
		switch k {
		case kindOutput, kindValue, kindException, kindOversized:
			p.relay(k, payload)
			_ = writeFrame(p.control, controlTaken, nil)
		case controlBegun, controlDone:
			code, _ := strconv.Atoi(string(payload))
			select {
			case p.notices <- notice{k == controlDone, code}:
			default:
			}
		default:
			return
		}
	}
}

// relay sends a frame after all that the process printed before it.
func (p *process) relay(k kind, payload []byte) {
	p.stdout.drain()
	p.stderr.drain()
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.sink != nil {
		p.sink(k, payload)
	}
}
