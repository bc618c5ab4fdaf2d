package microvm

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"sync"
	"time"

	"github.com/sandfleet/sandfleet/internal/snapshot"
	"github.com/sandfleet/sandfleet/worker/internal/sandbox"
	"github.com/sandfleet/sandfleet/worker/internal/sandbox/microvm/internal/sparse"
	"github.com/sandfleet/sandfleet/worker/internal/sandbox/microvm/internal/vminit"
)

const (
	// A guest kernel's writes are scattered, so memory is cut finely.
	memoryChunkBytes = 128 << 10
	diskChunkBytes   = 1 << 20
	// controlDeadline is how long a VMM may take to pause or resume.
	controlDeadline = 30 * time.Second
)

var _ sandbox.Checkpointer = (*driver)(nil)

// backing is what a VM is saved from.
type backing struct {
	about description
	// memory is the file that the VMM has mapped privately.
	memory, disk *os.File
	// diskBytes is from before the VMM could change it.
	diskBytes int64

	saving                     sync.Mutex
	memoryHistory, diskHistory *sparse.History
}

func openBacking(m machine, about description) (_ *backing, err error) {
	f := &backing{about: about, memoryHistory: sparse.NewHistory(memoryChunkBytes), diskHistory: sparse.NewHistory(diskChunkBytes)}
	if f.memory, err = os.Open(m.memory); err != nil {
		return nil, err
	}
	if f.disk, err = os.Open(m.disk); err != nil {
		return nil, errors.Join(err, f.memory.Close())
	}
	if f.diskBytes, err = f.disk.Seek(0, io.SeekEnd); err != nil {
		return nil, errors.Join(err, f.close())
	}
	return f, nil
}

func (f *backing) close() error { return errors.Join(f.memory.Close(), f.disk.Close()) }

// Save implements sandbox.Checkpointer. The whole guest stands still while its memory
// and disk are read, which go straight to the sink and through no file.
func (d *driver) Save(ctx context.Context, from sandbox.Sandbox, to snapshot.Sink) error {
	b, ours := from.(*box)
	if !ours || b.backing == nil {
		return errors.New("only a microVM with a disk can be saved")
	}
	b.backing.saving.Lock()
	defer b.backing.saving.Unlock()
	memory, err := sparse.OpenMapping(b.child().cmd.Process.Pid, b.backing.memory)
	if err != nil {
		return fmt.Errorf("reach the guest's memory: %w", err)
	}
	defer memory.Close()
	if err := b.tidy(ctx, memory); err != nil {
		return err
	}
	if emulated, ok := b.vm.(*qemuVM); ok {
		if err := emulated.line().SaveLine(ctx, to); err != nil {
			return err
		}
	}
	return b.whilePaused(ctx, func(state []byte) error {
		about, _ := json.Marshal(b.backing.about) // plain data always encodes
		if err := to.Put(ctx, descriptionPart, bytes.NewReader(about)); err != nil {
			return err
		}
		if err := to.Put(ctx, statePart, bytes.NewReader(state)); err != nil {
			return err
		}
		if err := b.backing.memoryHistory.Store(ctx, to.Part(memoryPart), memory); err != nil {
			return fmt.Errorf("save the guest's memory: %w", err)
		}
		if err := b.backing.diskHistory.Store(ctx, to.Part(diskPart), sparse.NewFile(b.backing.disk, b.backing.diskBytes)); err != nil {
			return fmt.Errorf("save the guest's disk: %w", err)
		}
		return nil
	})
}

func (b *box) tidy(ctx context.Context, memory sparse.Reader) error {
	zeros, err := sparse.CountZeros(ctx, memory)
	if err != nil {
		return fmt.Errorf("read the guest's memory: %w", err)
	}
	return b.converse(ctx, func(conn io.ReadWriter) error { return vminit.Tidy(conn, zeros) })
}

// whilePaused leaves the guest running and on time, however ctx ends. Only a VMM that does not obey is killed.
func (b *box) whilePaused(ctx context.Context, do func(state []byte) error) error {
	control := func(step func(context.Context) error) error {
		ctx, cancel := b.traits.deadline(context.WithoutCancel(ctx), controlDeadline, "the VMM did not answer")
		defer cancel()
		return b.child().within(ctx, func() error { return step(ctx) })
	}
	var state []byte
	var refused error
	err := control(func(ctx context.Context) error {
		state, refused = b.pause(ctx)
		return nil
	})
	if err = errors.Join(err, refused); err != nil {
		err = fmt.Errorf("pause the guest: %w", err)
	} else {
		err = do(state)
	}
	return errors.Join(err, control(func(ctx context.Context) error {
		if err := b.resume(ctx); err != nil {
			return fmt.Errorf("resume the guest: %w", err)
		}
		return b.converse(ctx, vminit.Refresh)
	}))
}
