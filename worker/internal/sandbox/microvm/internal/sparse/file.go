// Package sparse reads what is large and mostly empty, a guest's disk and its
// memory, and stores it in a snapshot at the cost of what has changed.
package sparse

import (
	"bytes"
	"errors"
	"io"
	"math"
	"os"

	"golang.org/x/sys/unix"
)

// Reader is a run of bytes with holes.
type Reader interface {
	Size() int64
	// Fill reads len(into) bytes. For a hole it may return false, and leave into as it was.
	Fill(into []byte, at int64) (filled bool, err error)
}

// File is a Reader for a file that does not change while it is read.
type File struct {
	file *os.File
	size int64
	// The latest hole that was found ends before holeEnd.
	holeStart, holeEnd int64
}

// NewFile reads the first size bytes of file, and moves its offset.
func NewFile(file *os.File, size int64) *File { return &File{file: file, size: size} }

// Size implements Reader.
func (f *File) Size() int64 { return f.size }

// Fill implements Reader.
func (f *File) Fill(into []byte, at int64) (bool, error) {
	if at < f.holeStart || at >= f.holeEnd {
		data, err := nextData(f.file, at)
		if err != nil {
			return false, err
		}
		f.holeStart, f.holeEnd = at, data
	}
	if at+int64(len(into)) <= f.holeEnd {
		return false, nil
	}
	_, err := f.file.ReadAt(into, at)
	return true, err
}

const noData = math.MaxInt64

func nextData(file *os.File, from int64) (int64, error) {
	at, err := file.Seek(from, unix.SEEK_DATA)
	if errors.Is(err, unix.ENXIO) {
		return noData, nil
	}
	return at, err
}

// Copy makes the empty file to like from, holes included. They share their blocks where the file system can do that.
func Copy(to, from *os.File) error {
	if unix.IoctlFileClone(int(to.Fd()), int(from.Fd())) == nil {
		return nil
	}
	info, err := from.Stat()
	if err != nil {
		return err
	}
	for end := int64(0); ; {
		start, err := nextData(from, end)
		if err != nil {
			return err
		}
		if start == noData {
			return to.Truncate(info.Size())
		}
		if end, err = from.Seek(start, unix.SEEK_HOLE); err != nil {
			return err
		}
		if err := copyRange(to, from, start, end); err != nil {
			return err
		}
	}
}

func copyRange(to, from *os.File, start, end int64) error {
	for _, file := range []*os.File{to, from} {
		if _, err := file.Seek(start, io.SeekStart); err != nil {
			return err
		}
	}
	_, err := io.CopyN(to, from, end-start)
	return err
}

func isZero(data []byte) bool { return data[0] == 0 && bytes.Equal(data[1:], data[:len(data)-1]) }
