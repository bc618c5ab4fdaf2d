package build

import (
	"archive/tar"
	"bufio"
	"bytes"
	"compress/bzip2"
	"context"
	"errors"
	"io"
	"maps"
	"path"
	"strings"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"

	"github.com/sandfleet/sandfleet/internal/filetree"
	"github.com/sandfleet/sandfleet/internal/session"
)

// mostWindowBytes is what `zstd --long` uses, and bounds what an archive can make a dispatcher hold.
const mostWindowBytes = 128 << 20

// archive reads a file that ADD names.
type archive struct {
	*tar.Reader
	name   string
	stored *watched
	// left counts down the bytes that it may unpack to.
	left  *io.LimitedReader
	close func()
}

// watched tells a failure of the store from a fault in what it holds.
type watched struct {
	io.Reader
	err error
}

func (w *watched) Read(p []byte) (int, error) {
	n, err := w.Reader.Read(p)
	if err != nil && err != io.EOF { //nolint:errorlint // A wrapped EOF is a failure.
		w.err = err
	}
	return n, err
}

// openArchive goes by the first bytes, as Docker does, and not by the name.
func openArchive(ctx context.Context, files *filetree.Tree, name string) (*archive, error) {
	file, err := files.Open(ctx, name)
	if err != nil {
		return nil, err
	}
	a := &archive{name: name, stored: &watched{Reader: file}, close: func() { file.Close() }}
	raw := bufio.NewReader(a.stored)
	var content io.Reader = raw
	switch magic, _ := raw.Peek(6); {
	case bytes.HasPrefix(magic, []byte("\x1f\x8b")):
		if unzipped, err := gzip.NewReader(raw); err == nil {
			content = unzipped
		}
	case bytes.HasPrefix(magic, []byte("BZh")):
		content = bzip2.NewReader(raw)
	case bytes.HasPrefix(magic, []byte("\x28\xb5\x2f\xfd")):
		decoder, _ := zstd.NewReader(raw, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(mostWindowBytes)) // The options are valid.
		content, a.close = decoder, func() { decoder.Close(); file.Close() }
	case bytes.HasPrefix(magic, []byte("\xfd7zXZ\x00")):
		a.close()
		return nil, mistake("ADD cannot unpack %.200q, which is compressed with xz; use gzip, bzip2 or zstd, or COPY it and RUN tar", name)
	}
	a.left = &io.LimitedReader{R: content, N: filetree.MaxBytes}
	a.Reader = tar.NewReader(a.left)
	return a, nil
}

// asArchive returns the part that unpacks a file, if that is a tar.
func asArchive(ctx context.Context, files *filetree.Tree, name string, where session.Destination) (_ part, ok bool, err error) {
	selected := files.Select()
	if err := selected.Add(name, path.Base(name), nil); err != nil {
		return part{}, false, mistake("%v", err)
	}
	a, err := openArchive(ctx, files, name)
	if err != nil {
		return part{}, false, outside{err}
	}
	defer a.close()
	switch _, err := a.Next(); {
	case a.stored.err != nil:
		return part{}, false, outside{a.stored.err}
	case errors.Is(err, zstd.ErrWindowSizeExceeded):
		return part{}, false, a.explain(err)
	case err != nil && !errors.Is(err, tar.ErrInsecurePath):
		return part{}, false, nil
	}
	return part{where, selected.Sum(), func(ctx context.Context, to *tar.Writer) error {
		a, err := openArchive(ctx, files, name)
		if err != nil {
			return err
		}
		defer a.close()
		return a.explain(a.copyTo(to))
	}}, true, nil
}

func (a *archive) copyTo(to *tar.Writer) error {
	for range filetree.MaxEntries {
		h, err := a.Next()
		if errors.Is(err, io.EOF) {
			_, err = io.Copy(io.Discard, a.left) // to the checksum
			return err
		} else if err != nil && !errors.Is(err, tar.ErrInsecurePath) {
			return err
		}
		plain := &tar.Header{Typeflag: h.Typeflag, Name: path.Join(".", path.Join("/", h.Name)), Linkname: h.Linkname, Mode: h.Mode & 0o7777, Uid: h.Uid, Gid: h.Gid, ModTime: h.ModTime}
		switch h.Typeflag {
		case tar.TypeReg, tar.TypeGNUSparse:
			plain.Typeflag, plain.Size = tar.TypeReg, h.Size
		case tar.TypeDir, tar.TypeSymlink, tar.TypeLink:
		default:
			continue
		}
		plain.PAXRecords = h.PAXRecords
		maps.DeleteFunc(plain.PAXRecords, func(record, _ string) bool { return !strings.HasPrefix(record, "SCHILY.xattr.") })
		if err := to.WriteHeader(plain); err != nil {
			return err
		}
		if _, err := io.CopyN(to, a, plain.Size); err != nil {
			return err
		}
	}
	return mistake("it has %d entries or more", filetree.MaxEntries)
}

func (a *archive) explain(err error) error {
	switch {
	case a.stored.err != nil:
		return a.stored.err
	case a.left.N == 0:
		return mistake("%.200q unpacks to %d GiB or more", a.name, filetree.MaxBytes>>30)
	case err != nil:
		return mistake("%.200q cannot be unpacked: %v", a.name, err)
	}
	return nil
}
