package layer

import (
	"archive/tar"
	"bytes"
	"fmt"
	"path"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

const tarBlock = 512

func padding(size int64) int64 { return -size & (tarBlock - 1) }

func (e entry) hasContent() bool { return e.is(unix.S_IFREG) && e.link == "" }

// render appends an entry to the group's bytes, and reports whether its facts can stand for them.
func (c *cutter) render(e entry) (settled bool, err error) {
	header, err := c.header(e)
	if err != nil {
		return false, err
	}
	if !e.hasContent() || e.stat.Size == 0 {
		return c.settled(e), c.writeHeader(e, header)
	}
	if e.apart {
		return c.settled(e), c.writeFileHeader(e, header)
	}
	file, err := e.open()
	if err != nil {
		return false, err
	}
	defer file.Close()
	settled = c.settled(e) && unwritten(file)
	if e.stat.Size <= smallBytes {
		if e.extents, err = c.findExtents(e, file, 0); err != nil {
			return false, err
		}
	}
	if err := c.writeFileHeader(e, header); err != nil {
		return false, err
	}
	c.out.Grow(int(total(e.extents)) + tarBlock)
	content, err := readExtents(file, e.extents, c.out.AvailableBuffer())
	c.out.Write(content)
	return settled, e.failed(err)
}

func (c *cutter) header(e entry) (*tar.Header, error) {
	h := &tar.Header{Format: tar.FormatPAX, Typeflag: tar.TypeReg, Name: e.path, ModTime: time.Unix(0, 0), PAXRecords: map[string]string{}}
	if e.marker {
		return h, nil
	}
	uid, _ := c.inside(e.stat.Uid)
	gid, _ := c.inside(e.stat.Gid)
	h.Uid, h.Gid, h.Mode, h.ModTime = int(uid), int(gid), int64(e.stat.Mode&0o7777), time.Unix(e.stat.Mtim.Unix())
	if strings.HasPrefix(path.Base(e.path), whiteoutPrefix) {
		h.PAXRecords[literalRecord] = "1"
	}
	switch {
	case e.link != "":
		h.Typeflag, h.Linkname = tar.TypeLink, e.link
		return h, nil
	case e.is(unix.S_IFLNK):
		n, err := unix.Readlinkat(e.dir, e.name, c.scratch)
		h.Typeflag, h.Linkname = tar.TypeSymlink, string(c.scratch[:max(n, 0)])
		return h, e.failed(err)
	case e.is(unix.S_IFDIR):
		h.Typeflag, h.Name = tar.TypeDir, path.Clean(e.path)+"/"
	case e.is(unix.S_IFIFO):
		h.Typeflag = tar.TypeFifo
	}
	return h, c.readXattrs(e, h.PAXRecords)
}

func (c *cutter) readXattrs(e entry, records map[string]string) error {
	names, err := keptNames(e.address(), c.scratch)
	if err != nil {
		return e.failed(err)
	}
	for _, stored := range names {
		name := stored
		// An ordinary user's overlay has its own under this prefix, and a program's with the prefix doubled.
		if rest, ok := strings.CutPrefix(stored, "user.overlay."); ok && e.overlaid && c.Unshifted {
			if name = "user." + rest; !strings.HasPrefix(rest, "overlay.") {
				continue
			}
		}
		n, err := unix.Lgetxattr(e.address(), stored, c.scratch)
		if err != nil {
			return e.failed(err)
		}
		inside := c.inside
		if name == capabilities && c.Unshifted {
			inside = func(uint32) (uint32, error) { return 0, nil } // only root can have set them
		}
		value, err := translate(name, c.scratch[:n], inside)
		if err != nil {
			return refuse(e.path, "%v", err)
		}
		records[xattrRecord+escapeXattr.Replace(name)] = string(value)
	}
	return nil
}

func (c *cutter) writeHeader(e entry, h *tar.Header) error {
	if err := tar.NewWriter(&c.out).WriteHeader(h); err != nil {
		return refuse(e.path, "has a name or attributes that a snapshot cannot hold: %.200v", err)
	}
	return nil
}

// writeFileHeader writes all that comes before a file's data.
func (c *cutter) writeFileHeader(e entry, h *tar.Header) error {
	if h.Size = total(e.extents); h.Size == e.stat.Size {
		return c.writeHeader(e, h)
	}
	// The list ends with an empty extent, from which GNU tar takes the size.
	list := fmt.Appendf(nil, "%d\n", len(e.extents)+1)
	for _, x := range e.extents {
		list = fmt.Appendf(list, "%d\n%d\n", x.offset, x.size)
	}
	list = fmt.Appendf(list, "%d\n0\n", e.stat.Size)
	list = append(list, make([]byte, padding(int64(len(list))))...)
	h.Size += int64(len(list))
	if e.sequel {
		h.PAXRecords[sequelRecord] = "1"
	}
	// archive/tar drops the records of a sparse file, so they pass under a name that sorts first.
	const disguise = "GNU_sparse."
	records := map[string]string{"major": "1", "minor": "0", "realsize": strconv.FormatInt(e.stat.Size, 10)}
	for name, value := range records {
		h.PAXRecords[disguise+name] = value
	}
	start := c.out.Len()
	if err := c.writeHeader(e, h); err != nil {
		return err
	}
	written := c.out.Bytes()[start+tarBlock:]
	copy(written, bytes.Replace(written, []byte(disguise), []byte(sparseRecord), len(records)))
	c.out.Write(list)
	return nil
}
