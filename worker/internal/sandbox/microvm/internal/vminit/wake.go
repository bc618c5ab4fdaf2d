package vminit

import (
	"crypto/rand"
	"encoding/binary"
	"fmt"
	"io"
	"os"
	"slices"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/sandfleet/sandfleet/worker/internal/sandbox"
)

const seedBytes = 64

// wanted is the part of a sandbox.Spec that a guest needs.
type wanted struct {
	// Template is an index into templates.
	Template   uint8
	Disk, Root bool
	// Files is set if the sandbox is to wait for Import.
	Files  bool
	DiskMB int64
}

// Wake makes a restored guest unlike its siblings, sets its clock, and has it make
// its sandbox. It sends a seed, the time, and what is wanted. With files, Import must follow.
func Wake(conn io.ReadWriter, spec sandbox.Spec, files bool) error {
	return refresh(conn, wanted{uint8(max(slices.Index(templates, spec.Template), 0)), spec.Disk, spec.Root, files, spec.Size.DiskMB})
}

// Refresh gives new entropy and the time to a guest that has its sandbox. conn is a new connection.
func Refresh(conn io.ReadWriter) error {
	if err := toRefresh.Send(conn); err != nil {
		return err
	}
	return refresh(conn)
}

// refresh sends a seed, and then the time and any more values. The time
// goes second because the first answer also waits for the VM to get going.
func refresh(conn io.ReadWriter, then ...any) error {
	var seed [seedBytes]byte
	rand.Read(seed[:])
	if err := tell(conn, seed); err != nil {
		return fmt.Errorf("reseed the guest: %w", err)
	}
	if err := tell(conn, append([]any{time.Now().UnixNano()}, then...)...); err != nil {
		return fmt.Errorf("set the guest's clock and ready its sandbox: %w", err)
	}
	return nil
}

// tell sends values in one write. The guest answers each with one byte.
func tell(conn io.ReadWriter, values ...any) (err error) {
	var message []byte
	for _, value := range values {
		if message, err = binary.Append(message, binary.LittleEndian, value); err != nil {
			return err
		}
	}
	if _, err = conn.Write(message); err == nil {
		_, err = io.ReadFull(conn, make([]byte, len(values)))
	}
	return err
}

func answerWake(conn io.ReadWriter, reseed func([seedBytes]byte) error, setClock func(unixNanos int64) error, create func(spec sandbox.Spec, files bool) error) error {
	if err := obey(conn, reseed); err != nil {
		return err
	}
	if err := obey(conn, setClock); err != nil {
		return err
	}
	return obey(conn, func(w wanted) error {
		return create(sandbox.Spec{Template: templates[w.Template], Disk: w.Disk, Root: w.Root, Size: sandbox.Size{DiskMB: w.DiskMB}}, w.Files)
	})
}

func obey[T any](conn io.ReadWriter, apply func(T) error) error {
	var value T
	if err := binary.Read(conn, binary.LittleEndian, &value); err != nil {
		return err
	}
	if err := apply(value); err != nil {
		return err
	}
	_, err := conn.Write([]byte{0})
	return err
}

// reseed adds to the kernel's pool, and has its generator draw from the pool now
// and not when its minute is up.
func reseed(seed [seedBytes]byte) error {
	device, err := os.OpenFile("/dev/urandom", os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	defer device.Close()
	info := struct {
		bits, size int32
		seed       [seedBytes]byte
	}{8 * seedBytes, seedBytes, seed}
	if _, _, errno := unix.Syscall(unix.SYS_IOCTL, device.Fd(), unix.RNDADDENTROPY, uintptr(unsafe.Pointer(&info))); errno != 0 {
		return os.NewSyscallError("RNDADDENTROPY", errno)
	}
	return os.NewSyscallError("RNDRESEEDCRNG", unix.IoctlSetInt(int(device.Fd()), unix.RNDRESEEDCRNG, 0))
}

func setClock(unixNanos int64) error {
	now := unix.NsecToTimespec(unixNanos)
	return os.NewSyscallError("clock_settime", unix.ClockSettime(unix.CLOCK_REALTIME, &now))
}
