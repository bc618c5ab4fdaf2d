package agent

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"os"
	"path"
	"slices"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/sandfleet/sandfleet/schema"
	pb "github.com/sandfleet/sandfleet/worker/internal/agentproto"
)

var errNotRegular = &fs.PathError{Op: "open", Err: errors.New("it is not a regular file")}

func (a *Agent) serveFile(c call, request *pb.FileCall) (*pb.Frame, error) {
	if request.Root && !a.AllowRoot {
		return nil, errNoRoot
	}
	files, name := a.files.as(request.Root), string(request.Path)
	switch request.Op {
	case pb.FileCall_STAT:
		return fileFrame(files.stat(name))
	case pb.FileCall_LIST:
		return pb.Done(), files.list(name, c.Stream)
	case pb.FileCall_READ:
		return nil, files.read(name, request.Offset, request.Length, c.Stream)
	case pb.FileCall_COLLECT:
		return pb.Done(), files.collect(request.Globs, request.Length, c.Stream)
	}
	a.markChanged()
	switch request.Op {
	case pb.FileCall_WRITE:
		if request.Keep {
			return fileFrame(a.keep(files, name, request.Mode, c.ReadBlob()))
		}
		return fileFrame(files.writeWith(name, request.Mode, request.Metadata, c.ReadBlob()))
	case pb.FileCall_MKDIR:
		return pb.Done(), files.mkdir(name)
	case pb.FileCall_RENAME:
		return pb.Done(), files.rename(name, string(request.To))
	case pb.FileCall_REMOVE:
		return pb.Done(), files.remove(name)
	}
	return nil, fmt.Errorf("this agent does not know the file call %d", request.Op)
}

func fileFrame(info *pb.FileInfo, err error) (*pb.Frame, error) {
	return &pb.Frame{Body: &pb.Frame_File{File: info}}, err
}

// openRegular never blocks, as opening a named pipe would.
func openRegular(root *os.Root, name string) (*os.File, int64, error) {
	file, err := root.OpenFile(name, os.O_RDONLY|syscall.O_NONBLOCK|syscall.O_NOCTTY, 0)
	if err != nil {
		return nil, 0, err
	}
	// A program may have put a link into /proc in its way since it was resolved.
	var system unix.Statfs_t
	info, err := file.Stat()
	if err != nil || !info.Mode().IsRegular() || unix.Fstatfs(int(file.Fd()), &system) != nil || system.Type == unix.PROC_SUPER_MAGIC {
		file.Close()
		return nil, 0, errNotRegular
	}
	return file, info.Size(), nil
}

func (a access) openFile(name string) (file *os.File, size int64, err error) {
	err = a.at(name, true, func(resolved string) error {
		file, size, err = openRegular(a.root, resolved)
		return err
	})
	return file, size, err
}

func (a access) read(name string, offset, length int64, stream *pb.Stream) error {
	file, size, err := a.openFile(name)
	if err != nil {
		return err
	}
	defer file.Close()
	if length < 0 {
		length = math.MaxInt64
	}
	offset = max(offset, 0)
	return refusal(name, stream.SendBlob(io.NewSectionReader(file, offset, max(min(length, size-offset), 0))))
}

func (a access) stat(name string) (info *pb.FileInfo, err error) {
	err = a.at(name, true, func(resolved string) error {
		if info, err = a.describe(resolved); err != nil {
			return err
		}
		if own, err := a.resolve(name, false); err == nil && own != resolved {
			info.Target = info.Path
		}
		return nil
	})
	return info, err
}

func (f *files) describe(resolved string) (*pb.FileInfo, error) {
	stat, err := f.root.Lstat(resolved)
	if err != nil {
		return nil, err
	}
	kind, target := schema.FileOther, ""
	switch stat.Mode().Type() {
	case 0:
		kind = schema.FileRegular
	case fs.ModeDir:
		kind = schema.FileFolder
	case fs.ModeSymlink:
		kind = schema.FileLink
		target, _ = f.root.Readlink(resolved)
	}
	owner, group := f.owners(stat.Sys().(*syscall.Stat_t))
	return &pb.FileInfo{
		Owner: owner, Group: group, Metadata: f.metadata(resolved),
		Path: []byte(path.Join("/", resolved)), Type: string(kind), Target: []byte(target), Size: stat.Size(), Mode: uint32(stat.Mode().Perm()),
		ModifiedSeconds: stat.ModTime().Unix(), ModifiedNanos: int32(stat.ModTime().Nanosecond()),
	}, nil
}

// openFolder, like openRegular, never blocks.
func openFolder(root *os.Root, name string) (*os.File, error) {
	return root.OpenFile(name, os.O_RDONLY|syscall.O_DIRECTORY|syscall.O_NONBLOCK, 0)
}

// nextNames reads on in a folder, which may hold more names than the agent has room for. It returns them in order.
func nextNames(dir *os.File, most int) ([]string, error) {
	list, err := dir.Readdirnames(most)
	if errors.Is(err, io.EOF) {
		return nil, nil
	}
	slices.Sort(list)
	return list, err
}

// names lists a folder, or of one that is too large to list, enough to show that.
func names(root *os.Root, name string) ([]string, error) {
	dir, err := openFolder(root, name)
	if err != nil {
		return nil, err
	}
	defer dir.Close()
	return nextNames(dir, pb.MostEntries+1)
}

func (a access) list(name string, stream *pb.Stream) error {
	var entries []*pb.FileInfo
	err := a.at(name, true, func(resolved string) error {
		list, err := names(a.root, resolved)
		if len(list) > pb.MostEntries {
			return schema.Errorf(schema.CodeTooLarge, "%q has over %d entries; list it from a cell", name, pb.MostEntries)
		}
		for _, entry := range list {
			if info, err := a.describe(path.Join(resolved, entry)); err == nil && !strings.HasPrefix(entry, partialPrefix) {
				entries = append(entries, info)
			}
		}
		return err
	})
	for batch := range slices.Chunk(entries, 256) {
		err = cmp.Or(err, stream.Send(pb.Files(batch)...))
	}
	return err
}
