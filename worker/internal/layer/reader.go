package layer

import (
	"archive/tar"
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"
)

const (
	sparseRecord = "GNU.sparse."
	// mostHeaderBytes is more than the records and the list of extents that archive/tar accepts.
	mostHeaderBytes = 4 << 20
)

// input keeps a reader's own failure apart from faults in what it gave.
type input struct {
	ctx context.Context
	io.Reader
	err error
}

func (in *input) Read(p []byte) (n int, err error) {
	if err = in.ctx.Err(); err == nil {
		n, err = in.Reader.Read(p)
	}
	if err != nil && !errors.Is(err, io.EOF) {
		in.err = fmt.Errorf("read the snapshot's files: %w", err)
		return n, in.err
	}
	return n, err
}

// reader reads a tar without spelling out the holes of sparse files, as archive/tar
// would. That parses each header, and the caller then reads the extents from here.
type reader struct {
	*bufio.Reader
	header  bytes.Buffer
	padding int64
}

// next returns io.EOF only at a proper end. The entry before must have been read in full.
func (r *reader) next() (*tar.Header, []extent, error) {
	if _, err := r.Discard(int(r.padding)); err != nil {
		return nil, nil, unexpected(err)
	}
	r.header.Reset()
	h, err := tar.NewReader(io.TeeReader(io.LimitReader(r, mostHeaderBytes), &r.header)).Next()
	if errors.Is(err, io.EOF) && bytes.Equal(r.header.Bytes(), make([]byte, 2*tarBlock)) {
		return nil, nil, io.EOF
	}
	if err != nil && !errors.Is(err, tar.ErrInsecurePath) {
		return nil, nil, unexpected(err)
	}
	var extents []extent
	if h.Typeflag == tar.TypeReg {
		extents, err = r.extents(h)
	} else {
		err = nil
	}
	r.padding = padding(total(extents))
	return h, extents, err
}

func (r *reader) extents(h *tar.Header) ([]extent, error) {
	sparse := false
	for name := range h.PAXRecords {
		sparse = sparse || strings.HasPrefix(name, sparseRecord)
	}
	if !sparse {
		return []extent{{0, h.Size}}, nil
	}
	// The list follows the header of the records, the records, and the file's header.
	const sizeAt, sizeEnd = 124, 136
	raw, unknown := r.header.Bytes(), fmt.Errorf("%s is sparse in an unknown way", quote(h.Name))
	records, err := strconv.ParseUint(strings.Trim(string(raw[sizeAt:sizeEnd]), " \x00"), 8, 31)
	start := 2*tarBlock + int64(records) + padding(int64(records))
	if err != nil || start >= int64(len(raw)) || h.PAXRecords[sparseRecord+"major"] != "1" || h.PAXRecords[sparseRecord+"minor"] != "0" {
		return nil, unknown
	}
	list := bytes.NewReader(raw[start:])
	var count, end int64
	if _, err := fmt.Fscan(list, &count); err != nil {
		return nil, unknown
	}
	var extents []extent
	for range count {
		var x extent
		if _, err := fmt.Fscan(list, &x.offset, &x.size); err != nil || x.offset < end || x.size < 0 || x.size > h.Size-x.offset {
			return nil, unknown
		}
		extents, end = append(extents, x), x.end()
	}
	return extents, nil
}
