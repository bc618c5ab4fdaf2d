// Package filetree shows the files of an image from the indexes of its layers, with nothing
// unpacked and no rights needed. Nobody vouches for a layer.
package filetree

import (
	"archive/tar"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"
)

// Limits of one layer, and of a Tree.
const (
	// MaxBytes counts the holes of sparse files too.
	MaxBytes   = 32 << 30
	MaxEntries = 1_000_000
	// MaxPath is Linux's.
	MaxPath = 4095
	// MaxNames bounds the bytes of all paths together.
	MaxNames = 256 << 20
)

const (
	tarBlock       = 512
	whiteoutPrefix = ".wh."
	opaqueWhiteout = ".wh..wh..opq"
)

// ErrUnusable is wrapped by each error that is the fault of a layer's content.
var ErrUnusable = errors.New("the layer cannot be used")

// entry is one line of an index. Names are bytes, since they need not be UTF-8.
type entry struct {
	Name []byte `json:"name"`
	Link []byte `json:"link,omitempty"`
	Type byte   `json:"type"`
	Mode int64  `json:"mode"`
	// Size is that of the content, holes included, and of the attributes.
	Size int64 `json:"size,omitempty"`
	// At is where the entry's first header starts in the tar.
	At int64 `json:"at"`
	// Sum covers a file's content, owner and attributes, and not its name or times.
	Sum []byte `json:"sum"`
}

// counter knows how far a tar has been read, and whether its source failed.
type counter struct {
	io.Reader
	at  int64
	err error
}

func (c *counter) Read(p []byte) (int, error) {
	n, err := c.Reader.Read(p)
	if c.at += int64(n); err != io.EOF { //nolint:errorlint // A wrapped EOF is a failure.
		c.err = err
	}
	if c.at > MaxBytes {
		return n, errTooLarge
	}
	return n, err
}

var errTooLarge = fmt.Errorf("it holds more than %d GiB", MaxBytes>>30)

// WriteIndex reads an uncompressed layer to its very end, and writes a line of JSON for each entry.
func WriteIndex(index io.Writer, layer io.Reader) error {
	source := &counter{Reader: layer}
	archive, lines, buffer := tar.NewReader(source), json.NewEncoder(index), make([]byte, 64<<10)
	unusable := func(err error) error {
		if source.err != nil {
			return source.err
		}
		return fmt.Errorf("%w: %w", ErrUnusable, err)
	}
	var size int64
	for count := 0; ; count++ {
		at := (source.at + tarBlock - 1) / tarBlock * tarBlock
		h, err := archive.Next()
		if errors.Is(err, io.EOF) && source.err == nil {
			break
		}
		switch {
		case err != nil && !errors.Is(err, tar.ErrInsecurePath):
			return unusable(fmt.Errorf("it is not a whole, uncompressed tar: %w", err))
		case count == MaxEntries:
			return unusable(fmt.Errorf("it has more than %d entries", MaxEntries))
		case h.Typeflag == tar.TypeXGlobalHeader:
			continue
		case h.Size > MaxBytes-size:
			return unusable(errTooLarge)
		}
		size += max(h.Size, 0)
		e, err := describe(h, archive, buffer)
		if err != nil {
			return unusable(fmt.Errorf("entry %.200q: %w", h.Name, err))
		}
		e.At = at
		if err := lines.Encode(e); err != nil {
			return err
		}
	}
	if _, err := io.Copy(io.Discard, source); err != nil {
		return unusable(err)
	}
	return nil
}

func describe(h *tar.Header, content io.Reader, buffer []byte) (entry, error) {
	e := entry{Name: []byte(clean(h.Name)), Link: []byte(h.Linkname), Type: h.Typeflag, Mode: h.Mode & 0o7777, Size: max(h.Size, 0)}
	switch e.Type {
	case tar.TypeGNUSparse:
		e.Type = tar.TypeReg
	case tar.TypeLink:
		e.Link = []byte(clean(h.Linkname))
	}
	if err := e.check(); err != nil {
		return e, err
	}
	sum := sha256.New()
	fmt.Fprintln(sum, h.Uid, h.Gid, h.Size)
	kept := attributes(h)
	for _, name := range slices.Sorted(maps.Keys(kept)) {
		fmt.Fprintf(sum, "%q %q\n", name, kept[name])
		e.Size += int64(len(name) + len(kept[name]))
	}
	_, err := io.CopyBuffer(sum, content, buffer)
	e.Sum = sum.Sum(nil)
	return e, err
}

func (e entry) check() error {
	hidden, whiteout := strings.CutPrefix(path.Base(string(e.Name)), whiteoutPrefix)
	switch {
	case len(e.Name) > MaxPath || len(e.Link) > MaxPath:
		return fmt.Errorf("a path may have %d bytes", MaxPath)
	case e.Size < 0 || e.Size > MaxBytes:
		return errTooLarge
	case !inside(e.Name), e.Type == tar.TypeLink && !inside(e.Link):
		return errors.New("it points outside the image's root")
	case whiteout && (hidden == "" || hidden == "." || hidden == ".."):
		return errors.New("a whiteout must name a file in its own folder")
	}
	return nil
}

func clean(name string) string { return path.Clean(strings.TrimLeft(name, "/")) }

func inside(name []byte) bool { return fs.ValidPath(strings.ToValidUTF8(string(name), "?")) }

// attributes returns the records that hold extended attributes.
func attributes(h *tar.Header) map[string]string {
	kept := maps.Clone(h.PAXRecords)
	maps.DeleteFunc(kept, func(name, _ string) bool { return !strings.HasPrefix(name, "SCHILY.xattr.") })
	return kept
}
