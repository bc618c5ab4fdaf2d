package agent

import (
	"archive/tar"
	"cmp"
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/moby/sys/user"

	"github.com/sandfleet/sandfleet/schema"
	pb "github.com/sandfleet/sandfleet/worker/internal/agentproto"
	"github.com/sandfleet/sandfleet/worker/internal/languages"
)

// mounted lists the folders whose contents belong to the sandbox, and to no image.
var mounted = []string{"/dev", "/proc", "/sys", languages.PlatformDir}

func isMounted(resolved string) bool {
	return slices.ContainsFunc(mounted, func(dir string) bool { return strings.HasPrefix("/"+resolved+"/", dir+"/") })
}

// unpacker is one tar on its way into the sandbox. Its paths are resolved ones.
type unpacker struct {
	access
	// top is the folder that the tar's names start from, and fresh is set if it is new.
	top   string
	fresh bool
	// rename, if set, takes the place of every name in the tar.
	rename string
	// owner is nil if files keep the tar's.
	owner *user.ExecUser
	// folders get their times last, since each new entry changes those.
	folders map[string]time.Time
	// known is the folder of the last file, as the tar has it and as it resolves.
	known  struct{ name, resolved string }
	buffer []byte
}

func (a *Agent) unpack(where *pb.Unpack, content io.Reader) (err error) {
	if !a.AllowRoot {
		return errNoRoot
	}
	a.markChanged()
	u := &unpacker{access: a.files.as(true), folders: map[string]time.Time{}, buffer: make([]byte, pb.ChunkBytes)}
	if where.Owner != "" {
		if u.owner, err = u.lookUpOwner(where.Owner); err != nil {
			return err
		}
	}
	if err := u.at(string(where.To), true, func(resolved string) error { return u.begin(resolved, where.Lone) }); err != nil {
		return err
	}
	for archive := tar.NewReader(content); ; {
		h, err := archive.Next()
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil && !errors.Is(err, tar.ErrInsecurePath) {
			return err
		}
		if err := u.add(h, archive); err != nil {
			return refusal(path.Join("/", u.top, cmp.Or(u.rename, h.Name)), err)
		}
	}
	for name, modified := range u.folders {
		_ = u.root.Chtimes(name, modified, modified)
	}
	_, err = io.Copy(io.Discard, content) // a tar that was cut between two entries looks whole
	return err
}

func (u *unpacker) begin(resolved string, lone bool) error {
	info, err := u.root.Stat(resolved)
	isFolder := err == nil && info.IsDir()
	if isMounted(resolved) {
		return schema.Errorf(schema.CodeInvalidRequest, "%q is among the folders that no image keeps: %s", "/"+resolved, strings.Join(mounted, ", "))
	}
	if u.top, u.fresh = resolved, !isFolder; lone && !isFolder {
		u.top, u.rename = path.Dir(resolved), path.Base(resolved)
	}
	return u.ensure(u.top)
}

// ensure is makeFolders for the unpacker's owner.
func (u *unpacker) ensure(dir string) error {
	if info, err := u.root.Stat(dir); err == nil && !info.IsDir() {
		return syscall.ENOTDIR
	} else if !errors.Is(err, fs.ErrNotExist) || dir == "." {
		return err
	}
	if err := u.ensure(path.Dir(dir)); err != nil {
		return err
	}
	if err := u.root.Mkdir(dir, 0o755); err != nil {
		return err
	}
	return u.own(&tar.Header{}, func(uid, gid int) error { return u.root.Lchown(dir, uid, gid) })
}

// locate keeps a name under the top, though a link may lead from there to anywhere in the sandbox.
// It returns "" for a place where nothing is to go.
func (u *unpacker) locate(name string, follow bool) (resolved string, err error) {
	dir, last := path.Join("/", u.top, path.Join("/", name)), ""
	if !follow {
		dir, last = path.Split(dir)
	}
	if dir != u.known.name {
		if resolved, err = u.resolve(dir, true); errors.Is(err, errProc) {
			return "", nil
		} else if err != nil {
			return "", err
		}
		u.known.name, u.known.resolved = dir, resolved
	}
	if resolved = path.Join(u.known.resolved, last); isMounted(resolved) {
		return "", nil
	}
	return resolved, nil
}

func (u *unpacker) add(h *tar.Header, content io.Reader) error {
	target, err := u.locate(cmp.Or(u.rename, h.Name), h.Typeflag == tar.TypeDir)
	if err != nil || target == "" {
		return err
	}
	switch h.Typeflag {
	case tar.TypeDir:
		return u.addFolder(target, h)
	case tar.TypeReg, tar.TypeGNUSparse:
		return u.place(target, func() error { return u.addFile(target, h, content) })
	case tar.TypeSymlink:
		u.known.name = ""
		if err := u.place(target, func() error { return u.root.Symlink(h.Linkname, target) }); err != nil {
			return err
		}
		return u.own(h, func(uid, gid int) error { return u.root.Lchown(target, uid, gid) })
	case tar.TypeLink:
		source, err := u.locate(h.Linkname, false)
		if u.known.name = ""; err != nil || source == "" || source == target {
			return err
		}
		return u.place(target, func() error { return u.root.Link(source, target) })
	}
	return nil
}

// place calls create, and if need be again, once it has made the folder or cleared the way.
func (u *unpacker) place(target string, create func() error) error {
	err := create()
	switch {
	case errors.Is(err, fs.ErrNotExist):
		err = u.ensure(path.Dir(target))
	case errors.Is(err, fs.ErrExist):
		if old, _ := u.root.Lstat(target); old != nil && old.IsDir() {
			return syscall.EISDIR
		}
		u.known.name, err = "", u.root.Remove(target)
	default:
		return err
	}
	if err != nil {
		return err
	}
	return create()
}

func (u *unpacker) addFile(target string, h *tar.Header, content io.Reader) error {
	file, err := u.root.OpenFile(target, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	if _, err = io.CopyBuffer(struct{ io.Writer }{file}, content, u.buffer); err == nil {
		err = u.dress(file, h)
	}
	return cmp.Or(err, file.Close(), u.root.Chtimes(target, h.ModTime, h.ModTime))
}

func (u *unpacker) addFolder(target string, h *tar.Header) error {
	if target == u.top && !u.fresh {
		return nil
	}
	if err := u.ensure(target); err != nil {
		return err
	}
	dir, err := openFolder(u.root, target)
	if err != nil {
		return err
	}
	defer dir.Close()
	u.folders[target] = h.ModTime
	return u.dress(dir, h)
}
