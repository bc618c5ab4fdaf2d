package agent

import (
	"errors"
	"fmt"
	"os"

	"github.com/creack/pty"
	"golang.org/x/sys/unix"

	"github.com/sandfleet/sandfleet/schema"
	pb "github.com/sandfleet/sandfleet/worker/internal/agentproto"
)

const (
	// endOfInput is Ctrl-D.
	endOfInput = "\x04"
	// terminalBytes is more than a terminal holds, of which it admits to only one line's worth.
	terminalBytes = 128 << 10
)

// inTerminal returns descriptors with a new terminal in place of the three standard streams.
// The agent's end of standard error stays, and is at its end.
func inTerminal(size *pb.TerminalSize) (ours [4]*os.File, theirs [4]int, err error) {
	master, slave, err := pty.Open()
	if err != nil {
		return ours, theirs, schema.Errorf(schema.CodeConflict, "the sandbox cannot open another terminal (%v); end one first", err)
	}
	defer master.Close()
	defer slave.Close()
	if ours, theirs, err = descriptors(); err != nil {
		return ours, theirs, err
	}
	masterFD, slaveFD := int(master.Fd()), int(slave.Fd())
	err = errors.Join(unix.SetNonblock(masterFD, true), unix.SetNonblock(slaveFD, false), setSize(masterFD, size))
	for _, fd := range theirs[:3] {
		err = errors.Join(err, unix.Dup3(slaveFD, fd, unix.O_CLOEXEC))
	}
	for i := range ours[:2] {
		_ = ours[i].Close()
		fd, failed := unix.FcntlInt(uintptr(masterFD), unix.F_DUPFD_CLOEXEC, 0)
		ours[i], err = os.NewFile(uintptr(fd), "terminal"), errors.Join(err, failed)
	}
	if err != nil {
		for i := range ours {
			_, _ = ours[i].Close(), unix.Close(theirs[i])
		}
		return ours, theirs, fmt.Errorf("set up a terminal: %w", err)
	}
	return ours, theirs, nil
}

func setSize(fd int, size *pb.TerminalSize) error {
	return unix.IoctlSetWinsize(fd, unix.TIOCSWINSZ, &unix.Winsize{Row: uint16(size.GetRows()), Col: uint16(size.GetCols())})
}

func (a *Agent) resize(pid int, size *pb.TerminalSize) error {
	r, err := a.running(pid)
	if err != nil {
		return err
	}
	if !r.terminal {
		return schema.Errorf(schema.CodeConflict, "process %d has no terminal; start a command with one", pid)
	}
	if r.stdout.raw.Control(func(fd uintptr) { err = setSize(int(fd), size) }) != nil {
		return notRunning(pid)
	}
	return err
}
