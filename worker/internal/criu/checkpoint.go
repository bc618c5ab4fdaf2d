package criu

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"
	"google.golang.org/protobuf/encoding/protowire"

	"github.com/sandfleet/sandfleet/worker/internal/cgroup"
	"github.com/sandfleet/sandfleet/worker/internal/thread"
)

// Original is a sandbox that no job has reached. It has no user namespace, and one id for its user and its group.
type Original struct {
	// PID is the agent's on the host.
	PID, ID int
	Group   *cgroup.Group
	// Provided reports whether the host makes a mount for each copy.
	Provided func(*mountinfo.Info) bool
}

// Checkpoint is what is left of an Original, from which any number of copies can start.
type Checkpoint struct {
	tool  *Tool
	dir   string
	id    int
	saved state
	// images are the small files, by name, and pages the lengths of the rest, which stay in dir.
	images map[string][]byte
	pages  map[string]int64
}

// Checkpoint ends a sandbox, and keeps its memory in dir, which is empty and must last as long as copies are made.
func (t *Tool) Checkpoint(ctx context.Context, from Original, dir string) (*Checkpoint, error) {
	saved, options, err := survey(Tree{PID: from.PID, Programs: from.Group, Provided: from.Provided})
	if err != nil {
		return nil, err
	}
	// The files are read-only for as long as the checkpoint lasts, so no copy needs to read their build ids.
	argv := t.args("dump", dir, append(options, "--tree", strconv.Itoa(from.PID), "--file-validation", "filesize")...)
	cmd := exec.CommandContext(ctx, argv[0], argv[1:]...)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
	err = thread.Run(func() error {
		if err := ownMounts(0); err != nil {
			return err
		}
		if err := cmp.Or(t.lendFindings(dir), join(from.PID, "net", "ipc"), from.reachLimits()); err != nil {
			return err
		}
		return cmd.Run()
	})
	if err != nil {
		return nil, failure(ctx, "save its processes", dir, err)
	}
	c := &Checkpoint{tool: t, dir: dir, id: from.ID, saved: saved, images: map[string][]byte{}, pages: map[string]int64{}}
	return c, cmp.Or(c.read(), os.Mkdir(c.staging(), 0o700))
}

// reachLimits lets this thread read the sandbox's resource limits. Without CAP_SYS_RESOURCE,
// which a worker inside a container may lack, that takes having its ids as the real ones.
func (o Original) reachLimits() error {
	if unix.Prlimit(o.PID, unix.RLIMIT_CORE, nil, &unix.Rlimit{}) == nil {
		return nil
	}
	for _, call := range []uintptr{unix.SYS_SETRESGID, unix.SYS_SETRESUID} {
		if _, _, errno := unix.RawSyscall(call, uintptr(o.ID), 0, 0); errno != 0 {
			return os.NewSyscallError("take the sandbox's real ids", errno)
		}
	}
	return nil
}

func (c *Checkpoint) read() error {
	files, err := os.ReadDir(c.dir)
	for _, file := range files {
		switch name := file.Name(); {
		case err != nil:
		case strings.HasPrefix(name, "pages-"):
			c.pages[name] = c.length(name)
		// Given the old clocks, CRIU would set them in a time namespace. Without, a copy has the host's.
		case name != logFile && !strings.HasPrefix(name, "timens-"):
			c.images[name], err = os.ReadFile(filepath.Join(c.dir, name))
			if err == nil && isThread(name) && bytes.Count(c.images[name], credentials(c.id)) != 1 {
				err = fmt.Errorf("CRIU's %s does not hold the sandbox's ids where they are expected", name)
			}
		}
	}
	return err
}

func (c *Checkpoint) length(name string) int64 {
	info, err := os.Stat(filepath.Join(c.dir, name))
	if err != nil {
		return -1
	}
	return info.Size()
}

func isThread(image string) bool { return strings.HasPrefix(image, "core-") }

// credentials is how a thread's image begins to list them: the real, effective, saved and file system ids of user and group.
func credentials(id int) (encoded []byte) {
	for field := range protowire.Number(8) {
		encoded = protowire.AppendVarint(protowire.AppendTag(encoded, field+1, protowire.VarintType), uint64(id))
	}
	return encoded
}

// staging is where each restore has its own images, in its own mount namespace.
func (c *Checkpoint) staging() string { return filepath.Join(c.dir, "copy") }

// stage writes the images of a copy that has another id.
func (c *Checkpoint) stage(id int) error {
	theirs, own := credentials(c.id), credentials(id)
	if len(theirs) != len(own) {
		return fmt.Errorf("the id %d does not fit in the place of %d", id, c.id)
	}
	err := os.NewSyscallError("mount", unix.Mount("tmpfs", c.staging(), "tmpfs", 0, "mode=700"))
	for name, image := range c.images {
		if isThread(name) {
			image = bytes.Replace(image, theirs, own, 1)
		}
		if err == nil {
			err = os.WriteFile(filepath.Join(c.staging(), name), image, 0o600)
		}
	}
	for name, length := range c.pages {
		if c.length(name) != length { // CRIU would wait for the rest without end
			return fmt.Errorf("%s has changed", filepath.Join(c.dir, name))
		}
		if target := filepath.Join(c.staging(), name); err == nil {
			err = cmp.Or(os.WriteFile(target, nil, 0o600), unix.Mount(filepath.Join(c.dir, name), target, "", unix.MS_BIND, ""))
		}
	}
	return err
}
