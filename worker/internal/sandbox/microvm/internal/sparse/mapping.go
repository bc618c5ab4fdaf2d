package sparse

import (
	"bufio"
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"syscall"
)

// mostMapsBytes bounds the list of a process's mappings.
const mostMapsBytes = 16 << 20

var pageBytes = int64(os.Getpagesize())

// Mapping is a Reader for a file as another process sees it, which has mapped all
// of it privately. Pages that the process has written come from its memory, and
// the others from the file, so reading makes the process no larger.
type Mapping struct {
	file            *File
	memory, pagemap *os.File
	// regions cover the file, in order.
	regions []region
	entries []byte
}

type region struct{ offset, length, address int64 }

// OpenMapping needs the right to trace pid.
func OpenMapping(pid int, file *os.File) (_ *Mapping, err error) {
	info, err := file.Stat()
	if err != nil {
		return nil, err
	}
	m, dir := &Mapping{file: NewFile(file, info.Size())}, fmt.Sprint("/proc/", pid)
	if m.regions, err = findRegions(dir+"/maps", info); err != nil {
		return nil, err
	}
	if m.memory, err = os.Open(dir + "/mem"); err != nil {
		return nil, err
	}
	if m.pagemap, err = os.Open(dir + "/pagemap"); err != nil {
		return nil, errors.Join(err, m.memory.Close())
	}
	return m, nil
}

func findRegions(path string, file os.FileInfo) (found []region, err error) {
	maps, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer maps.Close()
	lines := bufio.NewScanner(io.LimitReader(maps, mostMapsBytes))
	for lines.Scan() {
		var start, end, offset int64
		var device string // on some file systems it is not the one that stat gives
		var inode uint64
		_, err := fmt.Sscanf(lines.Text(), "%x-%x rw-p %x %s %d", &start, &end, &offset, &device, &inode)
		if err == nil && inode == file.Sys().(*syscall.Stat_t).Ino {
			found = append(found, region{offset, end - start, start})
		}
	}
	slices.SortFunc(found, func(a, b region) int { return cmp.Compare(a.offset, b.offset) })
	covered := int64(0)
	for _, r := range found {
		if r.offset != covered {
			return nil, fmt.Errorf("the memory file is mapped twice or not at all from byte %d", min(covered, r.offset))
		}
		covered += r.length
	}
	if covered != file.Size() {
		return nil, errors.Join(fmt.Errorf("%d bytes of the memory file's %d are mapped", covered, file.Size()), lines.Err())
	}
	return found, nil
}

// Size implements Reader.
func (m *Mapping) Size() int64 { return m.file.Size() }

// Fill implements Reader, for whole pages.
func (m *Mapping) Fill(into []byte, at int64) (bool, error) {
	filled, err := m.file.Fill(into, at)
	if err != nil {
		return false, err
	}
	for _, r := range m.regions {
		start, end := max(at, r.offset), min(at+int64(len(into)), r.offset+r.length)
		if start >= end {
			continue
		}
		address := r.address + start - r.offset
		err := m.eachWritten(address, end-start, func(from, to int64) error {
			if !filled {
				clear(into)
				filled = true
			}
			_, err := m.memory.ReadAt(into[start-at:][from:to], address+from)
			return err
		})
		if err != nil {
			return false, err
		}
	}
	return filled, nil
}

// eachWritten calls visit for each run of pages that the process has its own copy of, counted in bytes from address.
func (m *Mapping) eachWritten(address, length int64, visit func(from, to int64) error) error {
	// From the kernel's Documentation/admin-guide/mm/pagemap.
	const entryBytes, present, swapped, ofFile = 8, 1 << 63, 1 << 62, 1 << 61
	pages := length / pageBytes
	m.entries = slices.Grow(m.entries[:0], int(pages*entryBytes))[:pages*entryBytes]
	if _, err := m.pagemap.ReadAt(m.entries, address/pageBytes*entryBytes); err != nil {
		return err
	}
	written := func(page int64) bool {
		entry := binary.NativeEndian.Uint64(m.entries[page*entryBytes:])
		return entry&(present|swapped) != 0 && entry&ofFile == 0
	}
	for page := int64(0); page < pages; page++ {
		first := page
		for page < pages && written(page) {
			page++
		}
		if page > first {
			if err := visit(first*pageBytes, page*pageBytes); err != nil {
				return err
			}
		}
	}
	return nil
}

// Close leaves the file open.
func (m *Mapping) Close() error { return errors.Join(m.memory.Close(), m.pagemap.Close()) }
