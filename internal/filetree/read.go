package filetree

import (
	"archive/tar"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
)

// maxSkip is the most that is read and dropped to spare opening a layer again.
const maxSkip = 8 << 20

// cursor reads the files of a Tree, fastest in the order in which they are stored.
type cursor struct {
	tree   *Tree
	layer  int
	stream io.ReadCloser
	source counter
}

// open returns f's header, and its content until the next call.
func (c *cursor) open(ctx context.Context, f *file) (*tar.Header, io.Reader, error) {
	if gap := f.at - c.source.at; c.stream == nil || c.layer != f.from || gap < 0 || gap > maxSkip {
		c.Close()
		stream, err := c.tree.layers[f.from].OpenAt(ctx, f.at)
		if err != nil {
			return nil, nil, err
		}
		c.layer, c.stream, c.source = f.from, stream, counter{Reader: stream, at: f.at}
	}
	if _, err := io.CopyN(io.Discard, &c.source, f.at-c.source.at); err != nil {
		return nil, nil, err
	}
	archive := tar.NewReader(&c.source)
	h, err := archive.Next()
	if errors.Is(err, tar.ErrInsecurePath) {
		err = nil
	}
	return h, archive, err
}

func (c *cursor) Close() error {
	if c.stream != nil {
		c.stream.Close()
		c.stream = nil
	}
	return nil
}

// Open reads the file that name leads to.
func (t *Tree) Open(ctx context.Context, name string) (io.ReadCloser, error) {
	found, err := t.find(name)
	if err != nil {
		return nil, err
	}
	if found.kind != tar.TypeReg {
		return nil, fmt.Errorf("%.200q is a folder", name)
	}
	c := &cursor{tree: t}
	_, content, err := c.open(ctx, found.file)
	if err != nil {
		return nil, errors.Join(err, c.Close())
	}
	return struct {
		io.Reader
		io.Closer
	}{content, c}, nil
}

// WriteTar writes the selection in the order of its layers, so a file may come before its
// folder. Edit may change the owner and mode in each header.
func (s *Selection) WriteTar(ctx context.Context, to *tar.Writer, edit func(*tar.Header)) error {
	all, c := s.list(), &cursor{tree: s.tree}
	defer c.Close()
	slices.SortStableFunc(all, func(a, b named) int { return cmp.Or(cmp.Compare(a.from, b.from), cmp.Compare(a.at, b.at)) })
	var h tar.Header
	for _, n := range all {
		var content io.Reader
		switch {
		case n.twin != "": // It follows the file's first name.
			h.Typeflag, h.Linkname, h.Size = tar.TypeLink, n.twin, 0
		case n.from < 0:
			h = tar.Header{Typeflag: tar.TypeDir}
		default:
			stored, rest, err := c.open(ctx, n.file)
			if err != nil {
				return fmt.Errorf("read %.200q: %w", n.name, err)
			}
			h = tar.Header{Typeflag: n.kind, Linkname: n.link, Uid: stored.Uid, Gid: stored.Gid, ModTime: stored.ModTime, PAXRecords: attributes(stored)}
			if n.kind == tar.TypeReg {
				h.Size, content = stored.Size, rest
			}
		}
		h.Name, h.Mode = n.name, n.mode
		if err := writeEntry(to, h, content, edit); err != nil {
			return fmt.Errorf("copy %.200q: %w", n.name, err)
		}
	}
	return nil
}

func writeEntry(to *tar.Writer, h tar.Header, content io.Reader, edit func(*tar.Header)) error {
	edit(&h)
	if err := to.WriteHeader(&h); err != nil || content == nil {
		return err
	}
	_, err := io.Copy(to, content)
	return err
}
