package agent

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"runtime"
	"strings"
	"sync"
	"syscall"

	securejoin "github.com/cyphar/filepath-securejoin"
	"golang.org/x/sys/unix"

	"github.com/sandfleet/sandfleet/schema"
	"github.com/sandfleet/sandfleet/worker/internal/languages"
)

// errProc keeps file calls out of /proc, where they would act as the agent itself.
var errProc = &fs.PathError{Op: "open", Err: errors.New("it leads into /proc, which only programs can reach")}

// files gives the agent the sandbox's files. Whatever a program does to a path
// meanwhile, os.Root keeps each operation inside the sandbox.
type files struct {
	wall Wall
	open func() (*os.Root, error)
	root *os.Root
}

func newFiles(wall Wall) *files {
	f := &files{wall: wall}
	f.open = sync.OnceValues(func() (_ *os.Root, err error) {
		f.root, err = os.OpenRoot(wall.Root())
		return f.root, err
	})
	return f
}

func (f *files) close() {
	if f.root != nil {
		_ = f.root.Close()
	}
}

// access is the sandbox's files, with the rights of its user or of its root.
type access struct {
	*files
	asRoot bool
}

func (f *files) as(root bool) access { return access{f, root} }

// with calls do with the user's ids on its thread, so that the kernel judges
// each step. Root keeps the agent's own rights. do must not wait for the host.
func (a access) with(do func() error) error {
	if _, err := a.open(); err != nil {
		return err
	}
	uid, gid := a.wall.Owner(false)
	ownUID, ownGID := os.Geteuid(), os.Getegid()
	if a.asRoot || uid == ownUID {
		return do()
	}
	runtime.LockOSThread()
	err := cmp.Or(setEffective(unix.SYS_SETRESGID, gid), setEffective(unix.SYS_SETRESUID, uid))
	if err == nil {
		err = do()
	}
	if stuck := cmp.Or(setEffective(unix.SYS_SETRESUID, ownUID), setEffective(unix.SYS_SETRESGID, ownGID)); stuck != nil {
		return stuck // the thread stays locked, and ends with this goroutine
	}
	runtime.UnlockOSThread()
	return err
}

// setEffective changes an id of this thread alone.
func setEffective(call uintptr, id int) error {
	const unchanged = ^uintptr(0)
	if _, _, errno := unix.RawSyscall(call, unchanged, uintptr(id), unchanged); errno != 0 {
		return fmt.Errorf("take the user's rights: %s", errno.Error())
	}
	return nil
}

// at is with, for a path whose links have been followed as a program would,
// the last one too if follow is set.
func (a access) at(name string, follow bool, do func(resolved string) error) error {
	return refusal(name, a.with(func() error {
		resolved, err := a.resolve(name, follow)
		if err != nil {
			return err
		}
		return do(resolved)
	}))
}

func absolute(name string) string {
	if path.IsAbs(name) {
		return name
	}
	return languages.Home + "/" + name
}

// resolve returns a name for the root's methods.
func (f *files) resolve(name string, follow bool) (string, error) {
	name, last := absolute(name), ""
	if !follow {
		name, last = path.Split(strings.TrimRight(name, "/"))
	}
	resolved, err := securejoin.SecureJoin(f.wall.Root(), name)
	resolved = path.Join("/", strings.TrimPrefix(resolved, f.wall.Root()), last)
	if strings.HasPrefix(resolved+"/", "/proc/") {
		return "", errProc
	}
	return cmp.Or(resolved[1:], "."), err
}

// folder returns the absolute form of a working folder, which must exist.
func (a access) folder(name string) (string, error) {
	if name == "" {
		return languages.Home, nil
	}
	if !path.IsAbs(name) {
		name = path.Join(languages.Home, name)
	}
	err := a.at(name, true, func(resolved string) error {
		info, err := a.root.Stat(resolved)
		if err == nil && !info.IsDir() {
			return syscall.ENOTDIR
		}
		return err
	})
	if refused, ok := errors.AsType[*schema.Error](err); ok {
		refused.Message = "the working folder " + refused.Message
	}
	return name, err
}

// canEnter reports whether a program with this access could start in a folder.
func (a access) canEnter(name string) bool {
	return a.at(name, true, func(resolved string) error {
		dir, err := a.root.OpenFile(resolved, unix.O_PATH|unix.O_DIRECTORY, 0)
		if err != nil {
			return err
		}
		defer dir.Close()
		var stat unix.Stat_t
		err = unix.Fstatat(int(dir.Fd()), ".", &stat, 0) // a lookup in it takes the same right
		// An agent that shares the user's id keeps its capabilities, so the kernel lets it in anywhere.
		if uid, _ := a.wall.Owner(false); !a.asRoot && int(stat.Uid) == uid && stat.Mode&unix.S_IXUSR == 0 {
			return fs.ErrPermission
		}
		return err
	}) == nil
}

// refusal explains a failed file operation to the caller who asked for it.
func refusal(name string, err error) error {
	if _, explained := errors.AsType[*schema.Error](err); err == nil || explained {
		return err
	}
	refuse := func(code schema.Code, why string) error { return schema.Errorf(code, "%q: %s", name, why) }
	errno, _ := errors.AsType[syscall.Errno](err)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return refuse(schema.CodeNotFound, "no such file or folder")
	case errors.Is(err, fs.ErrExist):
		return refuse(schema.CodeConflict, "it already exists")
	case errors.Is(err, fs.ErrPermission):
		return refuse(schema.CodeForbidden, "permission denied")
	case errno == syscall.ENOSPC:
		return refuse(schema.CodeTooLarge, "No space left on device; raise limits.disk_mb")
	case errno == syscall.ENOMEM:
		return refuse(schema.CodeTooLarge, "it does not fit in memory; raise limits.memory_mb")
	case errno == syscall.EMFILE || errno == syscall.ENFILE || errno == syscall.EIO:
		return fmt.Errorf("use a file: %w", errno)
	case errno != 0:
		return refuse(schema.CodeInvalidRequest, errno.Error())
	}
	if failed, ok := errors.AsType[*fs.PathError](err); ok {
		return refuse(schema.CodeInvalidRequest, failed.Err.Error())
	}
	return err
}
