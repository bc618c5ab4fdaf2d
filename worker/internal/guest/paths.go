package guest

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"strings"
	"sync"
	"syscall"

	"github.com/sandfleet/sandfleet/schema"
)

// areas are the writable folders, and the only ones that file calls reach.
// The runner may have more rights than the program, so it never touches the rest.
var areas = [...]string{Home, "/tmp", "/dev/shm"}

const mostLinks = 40

var errOutside = errors.New("it leads outside " + Home + ", /tmp and /dev/shm")

// files gives the runner the sandbox's files. Whatever a program does to a
// path meanwhile, os.Root keeps each operation inside its area.
type files struct {
	box Box

	once  sync.Once
	roots [len(areas)]*os.Root
	err   error
}

// place is a name within an area.
type place struct {
	root *os.Root
	name string
	// path is absolute, as programs see it.
	path string
}

func (f *files) open() error {
	f.once.Do(func() {
		for i, area := range areas {
			if f.roots[i], f.err = os.OpenRoot(f.box.Root() + area); f.err != nil {
				return
			}
		}
	})
	return f.err
}

func (f *files) close() {
	for _, root := range f.roots {
		if root != nil {
			_ = root.Close()
		}
	}
}

func (f *files) locate(absolute string) (place, bool) {
	for i, area := range areas {
		if absolute == area {
			return place{f.roots[i], ".", absolute}, true
		}
		if name, inside := strings.CutPrefix(absolute, area+"/"); inside {
			return place{f.roots[i], name, absolute}, true
		}
	}
	return place{}, false
}

// resolve follows links as a program would, the last one too if follow is set.
func (f *files) resolve(name string, follow bool) (place, error) {
	if err := f.open(); err != nil {
		return place{}, err
	}
	if !path.IsAbs(name) {
		name = Home + "/" + name
	}
	at, rest := "/", strings.Split(strings.TrimRight(name, "/"), "/")
	for links := 0; len(rest) > 0; {
		next := path.Join(at, rest[0])
		rest = rest[1:]
		target := ""
		if p, inside := f.locate(next); inside && p.name != "." && (follow || len(rest) > 0) {
			target, _ = p.root.Readlink(p.name)
		}
		if target == "" {
			at = next
			continue
		}
		if links++; links > mostLinks {
			return place{}, syscall.ELOOP
		}
		if path.IsAbs(target) {
			at = "/"
		}
		rest = append(strings.Split(target, "/"), rest...)
	}
	if p, inside := f.locate(at); inside {
		return p, nil
	}
	return place{}, errOutside
}

// folder returns the absolute form of a working folder, which must exist.
func (f *files) folder(name string) (string, error) {
	if name == "" {
		return Home, nil
	}
	if !path.IsAbs(name) {
		name = path.Join(Home, name)
	}
	info, err := f.stat(name)
	if errors.Is(err, errOutside) {
		return name, nil // only the process itself may look there
	}
	if err == nil && info.Type != schema.FileFolder {
		err = syscall.ENOTDIR
	}
	return name, refusal(name, err)
}

// refusal explains a failed file operation to the caller who asked for it.
func refusal(name string, err error) error {
	if _, explained := errors.AsType[*schema.Error](err); err == nil || explained {
		return err
	}
	refuse := func(code schema.Code, why string) error { return schema.Errorf(code, "%q: %s", name, why) }
	errno, _ := errors.AsType[syscall.Errno](err)
	switch {
	case errors.Is(err, errOutside):
		return refuse(schema.CodeInvalidRequest, errOutside.Error())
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
	case errno == syscall.EMFILE || errno == syscall.ENFILE:
		return fmt.Errorf("open a file: %w", errno)
	case errno != 0:
		return refuse(schema.CodeInvalidRequest, errno.Error())
	}
	if failed, ok := errors.AsType[*fs.PathError](err); ok {
		return refuse(schema.CodeInvalidRequest, failed.Err.Error())
	}
	return err
}
