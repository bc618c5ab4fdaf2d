package layer

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"math"
	"os"

	"golang.org/x/sys/unix"
)

// mostExtents keeps an entry's list of them under the MiB that archive/tar reads.
const mostExtents = 16 << 10

// extent is a run of a file that is no hole.
type extent struct{ offset, size int64 }

func (x extent) end() int64 { return x.offset + x.size }

func total(extents []extent) (size int64) {
	for _, x := range extents {
		size += x.size
	}
	return size
}

func appendExtents(facts []byte, extents []extent) []byte {
	for _, x := range extents {
		facts = binary.LittleEndian.AppendUint64(binary.LittleEndian.AppendUint64(facts, uint64(x.offset)), uint64(x.size))
	}
	return facts
}

// findExtents returns the first mostExtents from an offset on.
func (c *cutter) findExtents(e entry, file *os.File, from int64) (extents []extent, err error) {
	size := e.stat.Size
	for from < size && len(extents) < mostExtents {
		start, err := file.Seek(from, unix.SEEK_DATA)
		if errors.Is(err, unix.EINVAL) {
			return c.scanExtents(e, file, from)
		}
		if errors.Is(err, unix.ENXIO) || start >= size {
			break
		}
		if err == nil {
			from, err = file.Seek(start, unix.SEEK_HOLE)
		}
		if err != nil {
			return nil, e.failed(err)
		}
		extents = append(extents, extent{start, min(from, size) - start})
	}
	if len(extents) > 0 && total(extents) < size {
		// Reading ahead would turn room that is only reserved into data, and change the next layer.
		_ = unix.Fadvise(int(file.Fd()), 0, 0, unix.FADV_RANDOM)
	}
	return extents, nil
}

// scanExtents is findExtents for a kernel that does not tell where holes are, such as gVisor.
func (c *cutter) scanExtents(e entry, file *os.File, from int64) (extents []extent, err error) {
	if from == 0 {
		c.scanned += min(e.stat.Size, math.MaxInt64/2)
	}
	if most := MostBytes(c.SizeMB); c.scanned > most {
		return nil, refuse(e.path, "and the files beside it are longer than %d MiB, and this tier cannot skip their holes", most>>20)
	}
	var zeros [4096]byte
	for from < e.stat.Size {
		data := c.scratch[:min(int64(len(c.scratch)), e.stat.Size-from)]
		if _, err := file.ReadAt(data, from); err != nil {
			return nil, e.failed(unexpected(err))
		}
		for ; len(data) > 0; data = data[min(len(data), len(zeros)):] {
			page, last := extent{from, int64(min(len(data), len(zeros)))}, len(extents)-1
			switch from = page.end(); {
			case bytes.Equal(data[:page.size], zeros[:page.size]):
			case last >= 0 && extents[last].end() == page.offset:
				extents[last].size += page.size
			case len(extents) == mostExtents:
				return extents, nil
			default:
				extents = append(extents, page)
			}
		}
	}
	return extents, nil
}

// readExtents fills a buffer that has room for them, and pads it as a tar does.
func readExtents(file io.ReaderAt, extents []extent, into []byte) ([]byte, error) {
	var size int64
	for _, x := range extents {
		if _, err := file.ReadAt(into[size:size+x.size], x.offset); err != nil {
			return nil, unexpected(err)
		}
		size += x.size
	}
	return append(into[:size], make([]byte, padding(size))...), nil
}
