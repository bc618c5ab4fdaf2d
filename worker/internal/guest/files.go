package guest

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"os"
	"path"
	"slices"
	"syscall"

	"github.com/sandfleet/sandfleet/schema"
)

// mostEntries keeps a listing within one frame.
const mostEntries = 20_000

var errNotRegular = &fs.PathError{Op: "open", Err: errors.New("it is not a regular file")}

func (f *files) serve(c call, stream io.ReadWriter) (reply any, err error) {
	switch c.Op {
	case opWrite:
		reply, err = f.write(c.Path, &blobReader{r: stream})
	case opRead:
		err = f.read(c.Path, c.Offset, c.Length, stream)
	case opStat:
		reply, err = f.stat(c.Path)
	case opList:
		reply, err = f.list(c.Path)
	case opMkdir:
		err = f.mkdir(c.Path)
	case opRename:
		err = f.rename(c.Path, c.To)
	case opRemove:
		err = f.remove(c.Path)
	case opCollect:
		return nil, f.collect(c.Globs, c.Length, stream)
	default:
		return nil, fmt.Errorf("cannot serve %q", c.Op)
	}
	return reply, refusal(c.Path, err)
}

// create makes a new file that belongs to the sandbox's user.
func (f *files) create(p place, mode fs.FileMode, fill func(*os.File) error) error {
	file, err := p.root.OpenFile(p.name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
	if err != nil {
		return err
	}
	return cmp.Or(file.Chown(f.box.Owner()), fill(file), file.Close())
}

// put writes a file of the runner's own, in place of any other.
func (f *files) put(name string, content []byte) error {
	p, err := f.resolve(name, false)
	if err != nil {
		return err
	}
	fill := func(file *os.File) error { _, err := file.Write(content); return err }
	if err = f.create(p, 0o644, fill); errors.Is(err, fs.ErrExist) {
		err = cmp.Or(p.root.RemoveAll(p.name), f.create(p, 0o644, fill))
	}
	return refusal(name, err)
}

func (f *files) write(name string, content io.Reader) (schema.FileInfo, error) {
	p, err := f.resolve(name, true)
	if err != nil {
		return schema.FileInfo{}, err
	}
	mode := fs.FileMode(0o644)
	if old, err := p.root.Lstat(p.name); err == nil && old.IsDir() {
		return schema.FileInfo{}, syscall.EISDIR
	} else if err == nil {
		mode = old.Mode().Perm()
	}
	if err := f.makeFolders(p.root, path.Dir(p.name)); err != nil {
		return schema.FileInfo{}, err
	}
	partial := place{root: p.root, name: path.Join(path.Dir(p.name), ".upload-"+rand.Text())}
	err = f.create(partial, mode, func(file *os.File) error { _, err := io.Copy(file, content); return err })
	if err == nil {
		err = p.root.Rename(partial.name, p.name)
	}
	if err != nil {
		_ = p.root.Remove(partial.name)
		return schema.FileInfo{}, err
	}
	return describe(p)
}

func (f *files) makeFolders(root *os.Root, name string) error {
	if info, err := root.Stat(name); err == nil && !info.IsDir() {
		return syscall.ENOTDIR
	} else if !errors.Is(err, fs.ErrNotExist) || name == "." {
		return err
	}
	if err := f.makeFolders(root, path.Dir(name)); err != nil {
		return err
	}
	if err := root.Mkdir(name, 0o755); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	uid, gid := f.box.Owner()
	return root.Lchown(name, uid, gid)
}

// openRegular never blocks, as opening a named pipe would.
func openRegular(root *os.Root, name string) (*os.File, int64, error) {
	file, err := root.OpenFile(name, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil, 0, err
	}
	info, err := file.Stat()
	if err != nil || !info.Mode().IsRegular() {
		file.Close()
		return nil, 0, errNotRegular
	}
	return file, info.Size(), nil
}

func (f *files) read(name string, offset, length int64, w io.Writer) error {
	p, err := f.resolve(name, true)
	if err != nil {
		return err
	}
	file, size, err := openRegular(p.root, p.name)
	if err != nil {
		return err
	}
	defer file.Close()
	if length < 0 {
		length = math.MaxInt64
	}
	offset = max(offset, 0)
	return writeBlob(w, io.NewSectionReader(file, offset, max(min(length, size-offset), 0)))
}

func (f *files) stat(name string) (schema.FileInfo, error) {
	p, err := f.resolve(name, true)
	if err != nil {
		return schema.FileInfo{}, err
	}
	return describe(p)
}

func describe(p place) (schema.FileInfo, error) {
	stat, err := p.root.Lstat(p.name)
	if err != nil {
		return schema.FileInfo{}, err
	}
	info := schema.FileInfo{
		Name: path.Base(p.path), Path: p.path, Type: schema.FileOther,
		SizeBytes: stat.Size(), Mode: uint32(stat.Mode().Perm()), ModifiedAt: stat.ModTime().UTC(),
	}
	if year := info.ModifiedAt.Year(); year < 0 || year > 9999 {
		info.ModifiedAt = schema.FileInfo{}.ModifiedAt // JSON has no form for it
	}
	switch stat.Mode().Type() {
	case 0:
		info.Type = schema.FileRegular
	case fs.ModeDir:
		info.Type = schema.FileFolder
	case fs.ModeSymlink:
		info.Type = schema.FileLink
		info.Target, _ = p.root.Readlink(p.name)
	}
	return info, nil
}

// names lists a folder in order. Like openRegular, it never blocks.
func names(root *os.Root, name string) ([]string, error) {
	dir, err := root.OpenFile(name, os.O_RDONLY|syscall.O_DIRECTORY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil, err
	}
	defer dir.Close()
	list, err := dir.Readdirnames(0)
	slices.Sort(list)
	return list, err
}

func (f *files) list(name string) ([]schema.FileInfo, error) {
	p, err := f.resolve(name, true)
	if err != nil {
		return nil, err
	}
	list, err := names(p.root, p.name)
	if len(list) > mostEntries {
		return nil, schema.Errorf(schema.CodeTooLarge, "%q has over %d entries; list it from a cell", name, mostEntries)
	}
	entries := []schema.FileInfo{}
	for _, entry := range list {
		if info, err := describe(place{p.root, path.Join(p.name, entry), path.Join(p.path, entry)}); err == nil {
			entries = append(entries, info)
		}
	}
	return entries, err
}

func (f *files) mkdir(name string) error {
	p, err := f.resolve(name, false)
	if err != nil {
		return err
	}
	if _, err := p.root.Lstat(p.name); err == nil {
		return fs.ErrExist
	}
	return f.makeFolders(p.root, p.name)
}

func (f *files) rename(from, to string) error {
	source, err := f.resolve(from, false)
	if err != nil {
		return err
	}
	if _, err := source.root.Lstat(source.name); err != nil {
		return err
	}
	target, err := f.resolve(to, false)
	if err == nil {
		err = f.makeFolders(target.root, path.Dir(target.name))
	}
	if err != nil {
		return refusal(to, err)
	}
	if source.root == target.root {
		return source.root.Rename(source.name, target.name)
	}
	// The areas are separate mounts.
	file, _, err := openRegular(source.root, source.name)
	if err != nil {
		return err
	}
	defer file.Close()
	if _, err := f.write(target.path, file); err != nil {
		return refusal(to, err)
	}
	return source.root.Remove(source.name)
}
