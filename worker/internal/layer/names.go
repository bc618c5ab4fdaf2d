package layer

import (
	"errors"
	"io"
	"os"
	"slices"
)

type links struct {
	first string
	left  uint64
}

const (
	mostHeld = 128 << 20
	// nameBytes is what a name takes in memory, beside its text.
	nameBytes = 48
)

func (w *walker) hold(at, name string) error {
	if w.held += nameBytes + len(name); w.held > mostHeld {
		return refuse(at, "is among more names than a snapshot can sort: %d MiB of them in one folder and those above it, or of hard links", mostHeld>>20)
	}
	return nil
}

func (w *walker) release(name string) { w.held -= nameBytes + len(name) }

// link returns the earlier name of a file that has several, if it has had one.
func (w *walker) link(e entry) (string, error) {
	l, seen := w.linked[e.stat.Ino]
	switch {
	case !seen:
		w.linked[e.stat.Ino] = links{e.path, uint64(e.stat.Nlink) - 1} //nolint:unconvert // it is narrower on arm64
		return "", w.hold(e.path, e.path)
	case l.left > 1:
		w.linked[e.stat.Ino] = links{l.first, l.left - 1}
	default:
		delete(w.linked, e.stat.Ino)
		w.release(l.first)
	}
	return l.first, nil
}

// list holds each name that it returns.
func (w *walker) list(folder *os.File, e entry) (names []string, err error) {
	for {
		more, err := folder.Readdirnames(1024)
		if errors.Is(err, io.EOF) {
			slices.Sort(names)
			return names, nil
		}
		if err != nil {
			return nil, e.failed(err)
		}
		for _, name := range more {
			if err := w.hold(e.path, name); err != nil {
				return nil, err
			}
		}
		names = append(names, more...)
	}
}
