package copycmd

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sandfleet/sandfleet/client"
	"github.com/sandfleet/sandfleet/schema"
)

// Out copies from a session. No name or link that the session's programs have chosen can lead out of the copy.
func Out(ctx context.Context, s *client.Session, from, to string) error {
	from = path.Clean(from)
	if info, err := os.Stat(to); err == nil && info.IsDir() || strings.HasSuffix(to, "/") {
		to = filepath.Join(to, path.Base(from))
	}
	entries, err := s.List(ctx, from)
	refusal, refused := errors.AsType[*schema.Error](err)
	isFile, folder := refused && refusal.Code == schema.CodeInvalidRequest, to
	if isFile {
		folder = filepath.Dir(to)
	} else if err != nil {
		return err
	}
	if err := os.MkdirAll(folder, 0o755); err != nil {
		return err
	}
	root, err := os.OpenRoot(folder)
	if err != nil {
		return err
	}
	defer root.Close()
	d := download{ctx, s, root}
	if isFile {
		return d.file(from, filepath.Base(to), d.modeOf(from))
	}
	return d.entries(from, ".", entries)
}

type download struct {
	ctx     context.Context
	session *client.Session
	root    *os.Root
}

// modeOf returns a usual mode if the file's folder cannot be listed.
func (d download) modeOf(name string) uint32 {
	siblings, _ := d.session.List(d.ctx, path.Dir(name))
	if i := slices.IndexFunc(siblings, func(f schema.FileInfo) bool { return f.Name == path.Base(name) && f.Type == schema.FileRegular }); i >= 0 {
		return siblings[i].Mode
	}
	return 0o644
}

// entries goes on past one that fails.
func (d download) entries(from, to string, entries []schema.FileInfo) (err error) {
	for _, entry := range entries {
		if d.ctx.Err() != nil {
			return d.ctx.Err()
		}
		err = errors.Join(err, d.entry(path.Join(from, entry.Name), path.Join(to, entry.Name), entry))
	}
	return err
}

func (d download) entry(from, to string, entry schema.FileInfo) error {
	switch entry.Type {
	case schema.FileRegular:
		return d.file(from, to, entry.Mode)
	case schema.FileLink:
		_ = d.root.Remove(to) // If it stays, the next step says so.
		return d.root.Symlink(entry.Target, to)
	case schema.FileFolder:
		entries, err := d.session.List(d.ctx, from)
		if err = cmp.Or(err, d.root.MkdirAll(to, 0o755)); err != nil {
			return err
		}
		return d.entries(from, to, entries)
	}
	return fmt.Errorf("%q is no file, folder or link, and cannot be copied", from)
}

// file replaces one only once all of it has arrived.
func (d download) file(from, to string, mode uint32) error {
	partial := path.Join(path.Dir(to), ".sandfleet-"+rand.Text())
	file, err := d.root.OpenFile(partial, os.O_WRONLY|os.O_CREATE|os.O_EXCL, fs.FileMode(mode).Perm())
	if err != nil {
		return err
	}
	if err = cmp.Or(d.session.Download(d.ctx, from, file), file.Close()); err == nil {
		err = d.root.Rename(partial, to)
	}
	if err != nil {
		_ = d.root.Remove(partial)
	}
	return err
}
