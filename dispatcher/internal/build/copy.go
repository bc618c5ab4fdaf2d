package build

import (
	"archive/tar"
	"bufio"
	"cmp"
	"context"
	"errors"
	"io"
	"io/fs"
	"path"
	"strings"
	"time"

	"github.com/sandfleet/sandfleet/dispatcher/internal/dockerfile"
	"github.com/sandfleet/sandfleet/internal/filetree"
	"github.com/sandfleet/sandfleet/internal/session"
	"github.com/sandfleet/sandfleet/schema"
)

// part is one tar that a step sends to its sandbox.
type part struct {
	session.Destination
	// Sum stands for the tar's contents in the step's key.
	Sum [32]byte
	// write is nil for an empty tar.
	write func(context.Context, *tar.Writer) error
}

func (p part) send(ctx context.Context, sandbox Sandbox) error {
	packed, to := io.Pipe()
	defer packed.Close()
	go func() {
		buffered := bufio.NewWriterSize(to, 256<<10)
		archive := tar.NewWriter(buffered)
		var err error
		if p.write != nil {
			err = p.write(ctx, archive)
		}
		if err == nil {
			err = cmp.Or(archive.Close(), buffered.Flush())
		}
		to.CloseWithError(err)
	}()
	return sandbox.Unpack(ctx, p.Destination, packed)
}

func (b *builder) prepareCopy(ctx context.Context, c *dockerfile.Copy) (action, error) {
	parts, err := b.parts(ctx, c)
	return action{content: []any{c, parts}, do: func(ctx context.Context, sandbox Sandbox) error {
		if len(parts) == 0 {
			b.say("No file matches")
		}
		for _, p := range parts {
			if err := p.send(ctx, sandbox); err != nil {
				return err
			}
		}
		return nil
	}}, err
}

// match is a file or a folder that a COPY names, and its name at the destination.
type match struct{ from, to string }

// parts finds all that a COPY reads. Only an archive that is to be unpacked needs a part of its own.
func (b *builder) parts(ctx context.Context, c *dockerfile.Copy) (parts []part, err error) {
	if len(c.Patterns) > 0 {
		files, err := b.source(ctx, c.From)
		if err != nil {
			return nil, outside{err}
		}
		if parts, err = choose(ctx, files, c); err != nil {
			return nil, err
		}
	}
	for _, text := range c.Texts {
		lone := !c.IntoFolder && len(c.Texts) == 1 && len(c.Patterns) == 0
		parts = append(parts, part{Destination: session.Destination{Path: c.To, Owner: c.Owner, Lone: lone}, write: func(_ context.Context, to *tar.Writer) error {
			return writeText(to, text, c)
		}})
	}
	return parts, nil
}

func choose(ctx context.Context, files *filetree.Tree, c *dockerfile.Copy) (parts []part, err error) {
	matches, err := find(files, c)
	if err != nil {
		return nil, err
	}
	where := session.Destination{Path: c.To, Owner: c.Owner}
	chosen, pending := files.Select(), false
	flush := func() {
		if done := chosen; pending {
			parts = append(parts, part{where, done.Sum(), func(ctx context.Context, to *tar.Writer) error {
				return done.WriteTar(ctx, to, func(h *tar.Header) { adjust(h, c) })
			}})
		}
		chosen, pending = chosen.Next(), false
	}
	for _, m := range matches {
		isFolder := files.IsFolder(m.from)
		if c.Unpack && !isFolder {
			if archive, ok, err := asArchive(ctx, files, m.from, where); err != nil {
				return nil, err
			} else if ok {
				flush()
				parts = append(parts, archive)
				continue
			}
		}
		if pending = true; isFolder {
			err = chosen.AddFolder(m.from, m.to)
		}
		if err := cmp.Or(err, chosen.Add(m.from, m.to, c.Exclude)); err != nil {
			return nil, mistake("%v", err)
		}
		where.Lone = !isFolder && !c.IntoFolder && len(matches)+len(c.Texts) == 1
	}
	flush()
	return parts, nil
}

func find(files *filetree.Tree, c *dockerfile.Copy) (matches []match, err error) {
	size := 0
	for _, pattern := range c.Patterns {
		names, err := files.Glob(pattern)
		switch {
		case errors.Is(err, fs.ErrNotExist) && c.From == dockerfile.Source{}:
			return nil, mistake("%.200q is not among the build's files, or .dockerignore names it", pattern)
		case errors.Is(err, fs.ErrNotExist):
			return nil, mistake("%.200q is not among the files that --from names", pattern)
		case err != nil:
			return nil, mistake("%v", err)
		case len(matches)+len(names) > filetree.MaxEntries:
			return nil, mistake("one copy may have %d entries", filetree.MaxEntries)
		}
		for _, name := range names {
			if size += len(name); size > filetree.MaxNames {
				return nil, mistake("one copy may have %d MiB of paths", filetree.MaxNames>>20)
			}
			m := match{name, path.Base(name)}
			if c.Parents {
				m.to = below(pattern, name)
			} else if files.IsFolder(name) {
				m.to = "."
			}
			matches = append(matches, m)
		}
	}
	return matches, nil
}

// below returns what --parents keeps of a name: all of it, or what follows a /./ in its pattern.
func below(pattern, name string) string {
	above, _, found := strings.Cut(pattern, "/./")
	if above = path.Join("/", above); !found || above == "/" {
		return name
	}
	depth := strings.Count(above, "/")
	names := strings.Split(name[1:], "/")
	return path.Join(names[min(depth, len(names)):]...)
}

// adjust gives a copied file its owner and mode. As in Docker, the build's own files are root's.
func adjust(h *tar.Header, c *dockerfile.Copy) {
	if c.From == (dockerfile.Source{}) {
		h.Uid, h.Gid = 0, 0
	}
	if c.Chmod == nil || h.Typeflag == tar.TypeSymlink {
		return
	}
	mode := c.Chmod(h.FileInfo().Mode())
	h.Mode = int64(mode.Perm())
	for flag, bit := range map[fs.FileMode]int64{fs.ModeSetuid: 0o4000, fs.ModeSetgid: 0o2000, fs.ModeSticky: 0o1000} {
		if mode&flag != 0 {
			h.Mode |= bit
		}
	}
}

func writeText(to *tar.Writer, text dockerfile.Text, c *dockerfile.Copy) error {
	h := &tar.Header{Typeflag: tar.TypeReg, Name: text.Name, Mode: 0o644, Size: int64(len(text.Contents)), ModTime: time.Now()}
	adjust(h, c)
	if err := to.WriteHeader(h); err != nil {
		return mistake("%.200q: %v", text.Name, err)
	}
	_, err := io.WriteString(to, text.Contents)
	return err
}

// mistake is a fault of the instruction in hand.
func mistake(format string, args ...any) error {
	return schema.Errorf(schema.CodeInvalidRequest, format, args...)
}
