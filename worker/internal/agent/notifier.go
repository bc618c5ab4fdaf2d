package agent

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
	"io/fs"
	"os"
	"path"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/sandfleet/sandfleet/schema"
	pb "github.com/sandfleet/sandfleet/worker/internal/agentproto"
)

// mostFolders bounds those of one watch.
const mostFolders = 8192

var changeTypes = []struct {
	mask uint32
	kind schema.ChangeType
}{
	{unix.IN_CREATE | unix.IN_MOVED_TO, schema.ChangeCreate}, {unix.IN_MODIFY, schema.ChangeWrite}, {unix.IN_ATTRIB, schema.ChangeChmod},
	{unix.IN_DELETE | unix.IN_DELETE_SELF, schema.ChangeRemove}, {unix.IN_MOVED_FROM | unix.IN_MOVE_SELF, schema.ChangeRename},
}

var errManyFolders = schema.Errorf(schema.CodeTooLarge, "there are more folders than a watch can follow, which is %d at most; watch a part of them", mostFolders)

// notifier feeds a watch from inotify, under the watch's lock. Unlike fsnotify it can
// be drained, so that an answer has every change that came before its call.
type notifier struct {
	*watch
	fd   int
	file *os.File
	// folders has the name of each, from the watched one on, by its descriptor.
	folders map[int]string
	// upload is the cookie of the latest rename that completed an upload.
	upload uint32
}

func (w *watch) listen() error {
	fd, err := unix.InotifyInit1(unix.IN_CLOEXEC | unix.IN_NONBLOCK)
	if err != nil {
		return schema.Errorf(schema.CodeConflict, "the sandbox cannot watch another folder (%v); delete a watch", err)
	}
	n := &notifier{watch: w, fd: fd, file: os.NewFile(uintptr(fd), "inotify"), folders: map[int]string{}}
	if err := w.files.with(func() error { return n.follow(".", false) }); err != nil {
		n.close()
		return refusal(w.folder, err)
	}
	w.notifier = n
	raw, _ := n.file.SyscallConn()   // fails only for a nil file
	go raw.Read(func(uintptr) bool { //nolint:errcheck // ends when the file is closed
		w.mu.Lock()
		defer w.mu.Unlock()
		if w.notifier == n {
			n.drain()
		}
		return false
	})
	return nil
}

func (n *notifier) close() { _ = n.file.Close() }

// follow adds a folder and, if so asked, those beneath it. What is in a new one was made before it could be followed.
func (n *notifier) follow(name string, isNew bool) error {
	var mask uint32 = unix.IN_ONLYDIR | unix.IN_DONT_FOLLOW | unix.IN_EXCL_UNLINK
	for _, t := range changeTypes {
		mask |= t.mask
	}
	full := path.Join(n.folder, name)
	if len(n.folders) >= mostFolders {
		return errManyFolders
	}
	wd, err := unix.InotifyAddWatch(n.fd, path.Join(n.files.wall.Root(), full), mask)
	if errors.Is(err, syscall.ENOSPC) {
		return errManyFolders
	} else if err != nil {
		return err
	}
	if n.folders[wd] = name; !n.recursive {
		return nil
	}
	dir, err := openFolder(n.files.root, "."+full)
	if err != nil {
		return err
	}
	defer dir.Close()
	for {
		entries, _ := dir.ReadDir(1024)
		if len(entries) == 0 {
			return nil
		}
		for _, entry := range entries {
			if err := n.meet(path.Join(name, entry.Name()), entry, isNew); errors.Is(err, errManyFolders) {
				return err
			}
		}
	}
}

func (n *notifier) meet(name string, entry fs.DirEntry, isNew bool) error {
	if isNew && !strings.HasPrefix(entry.Name(), partialPrefix) {
		if n.add(schema.ChangeCreate, name); entry.Type().IsRegular() {
			n.add(schema.ChangeWrite, name)
		}
	}
	if !entry.IsDir() || path.Join(n.folder, name) == "/proc" {
		return nil
	}
	return n.follow(name, isNew)
}

// drain takes in what the kernel holds. It stops short of the end only if changes keep coming.
func (n *notifier) drain() {
	chunk := chunks.Get().(*[pb.ChunkBytes]byte)
	defer chunks.Put(chunk)
	for range 256 {
		size, _ := unix.Read(n.fd, chunk[:])
		if size <= 0 {
			return
		}
		for rest := chunk[:size]; len(rest) > 0; {
			var event unix.InotifyEvent
			head, _ := binary.Decode(rest, binary.NativeEndian, &event)
			n.handle(event, string(bytes.TrimRight(rest[head:head+int(event.Len)], "\x00")))
			rest = rest[head+int(event.Len):]
		}
	}
}

func (n *notifier) handle(event unix.InotifyEvent, entry string) {
	folder, known := n.folders[int(event.Wd)]
	name := path.Join(folder, entry)
	switch {
	case event.Mask&unix.IN_Q_OVERFLOW != 0:
		n.add(gap, "")
	case event.Mask&unix.IN_IGNORED != 0:
		delete(n.folders, int(event.Wd))
	case !known, entry == "" && folder != ".": // The folder above it says the same.
	case strings.HasPrefix(entry, partialPrefix):
		n.upload = cmp.Or(event.Cookie, n.upload)
	case event.Cookie != 0 && event.Cookie == n.upload: // These happened under the upload's hidden name.
		n.add(schema.ChangeCreate, name)
		n.add(schema.ChangeChmod, name)
		n.add(schema.ChangeWrite, name)
	default:
		for _, t := range changeTypes {
			if event.Mask&t.mask != 0 {
				n.add(t.kind, name)
			}
		}
		if n.recursive && event.Mask&unix.IN_ISDIR != 0 {
			n.keepUp(event.Mask, name)
		}
	}
}

// keepUp follows a folder that has come, and leaves one that has moved away.
func (n *notifier) keepUp(mask uint32, name string) {
	if mask&unix.IN_MOVED_FROM != 0 {
		for wd, folder := range n.folders {
			if strings.HasPrefix(folder+"/", name+"/") {
				_, _ = unix.InotifyRmWatch(n.fd, uint32(wd))
				delete(n.folders, wd)
			}
		}
	}
	if mask&(unix.IN_CREATE|unix.IN_MOVED_TO) != 0 && errors.Is(n.files.with(func() error { return n.follow(name, true) }), errManyFolders) {
		n.add(gap, "")
	}
}
