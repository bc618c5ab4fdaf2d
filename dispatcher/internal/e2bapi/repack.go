package e2bapi

import (
	"archive/tar"
	"bufio"
	"compress/gzip"
	"errors"
	"io"
	"path"
	"path/filepath"
	"strings"

	"github.com/sandfleet/sandfleet/schema"
)

// repack turns a tar, with gzip or without, into a layer that has all of it in one folder.
// A build's layers lie over each other, and each copy must see only the files that the SDK chose for it.
func repack(layer io.Writer, upload io.Reader, folder string) (files uploaded, err error) {
	defer func() {
		if _, clear := errors.AsType[*schema.Error](err); err != nil && !clear {
			err = invalid("the upload is not a whole tar or tar.gz: %v", err)
		}
	}()
	if upload, err = gunzip(upload); err != nil {
		return files, err
	}
	from, to := tar.NewReader(upload), tar.NewWriter(layer)
	buffer := make([]byte, 64<<10)
	for first := true; ; first = false {
		entry, err := from.Next()
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return files, err
		}
		if files = (uploaded{}); first && entry.Typeflag == tar.TypeSymlink {
			files = uploaded{Link: entry.Linkname, Name: path.Clean(entry.Name)}
		}
		if entry, err = moveInto(folder, entry); err != nil {
			return files, err
		}
		if err := to.WriteHeader(entry); err != nil {
			return files, err
		}
		if _, err := io.CopyBuffer(to, from, buffer); err != nil {
			return files, err
		}
	}
	// gzip's checksum comes after the tar's padding.
	if _, err := io.CopyN(io.Discard, upload, 1<<20); err != nil && !errors.Is(err, io.EOF) {
		return files, err
	}
	return files, to.Close()
}

func gunzip(upload io.Reader) (io.Reader, error) {
	buffered := bufio.NewReaderSize(upload, 64<<10)
	start, err := buffered.Peek(2)
	if err != nil || string(start) != "\x1f\x8b" {
		return buffered, err
	}
	return gzip.NewReader(buffered)
}

// moveInto also drops the owners, which are those of the caller's machine.
func moveInto(folder string, entry *tar.Header) (*tar.Header, error) {
	moved := &tar.Header{
		Typeflag: entry.Typeflag, Name: path.Join(folder, entry.Name), Linkname: entry.Linkname, Size: entry.Size, Mode: entry.Mode & 0o7777, ModTime: entry.ModTime,
	}
	switch entry.Typeflag {
	case tar.TypeLink:
		moved.Linkname = path.Join(folder, entry.Linkname)
	case tar.TypeGNUSparse:
		moved.Typeflag = tar.TypeReg
	}
	switch {
	case !filepath.IsLocal(entry.Name), entry.Typeflag == tar.TypeLink && !filepath.IsLocal(entry.Linkname):
		return nil, invalid("the upload's entry %.200q points outside the folder of the template's files", entry.Name)
	case strings.Contains(moved.Name, "/.wh."):
		return nil, invalid("the file %.200q cannot be in an image, where a name that starts with .wh. marks a deletion; rename or ignore it", entry.Name)
	}
	return moved, nil
}
