package agent

import (
	"path"
	"sync"

	"github.com/sandfleet/sandfleet/schema"
	pb "github.com/sandfleet/sandfleet/worker/internal/agentproto"
)

const (
	// keptChangeBytes bounds what a watch remembers, with changeOverhead for each change.
	keptChangeBytes, changeOverhead = 1 << 20, 64
	// gap is the type of a change that stands for any number that were missed.
	gap = ""
)

// watch is the bounded, numbered changes of one folder.
type watch struct {
	files     access
	recursive bool
	// folder is resolved, and absolute.
	folder string

	mu sync.Mutex
	// notifier is nil while the watch is suspended.
	notifier *notifier
	changes  []*pb.Changes_Change
	size     int
	// first numbers changes[0], and unread the first that no answer has had.
	first, unread uint64
	// changed is closed and replaced at each change.
	changed chan struct{}
}

func (w *watch) begin(name string) error {
	err := w.files.at(name, true, func(resolved string) error {
		w.folder = path.Join("/", resolved)
		dir, err := openFolder(w.files.root, resolved)
		if err == nil {
			err = dir.Close()
		}
		return err
	})
	if err != nil {
		return err
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.listen()
}

// suspend takes in the last changes, and lets go of the kernel's part.
func (w *watch) suspend() {
	w.mu.Lock()
	n := w.notifier
	if n != nil {
		n.drain()
	}
	w.notifier = nil
	w.announce()
	w.mu.Unlock()
	if n != nil {
		n.close()
	}
}

func (w *watch) resume() {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.notifier == nil && w.listen() != nil {
		w.add(gap, "")
	}
}

// add is called under the lock. It joins a change to the same one before it, unless that has been read.
func (w *watch) add(kind schema.ChangeType, name string) {
	if n := len(w.changes); n > 0 && w.unread < w.first+uint64(n) && w.changes[n-1].Type == string(kind) && string(w.changes[n-1].Name) == name {
		return
	}
	w.changes, w.size = append(w.changes, &pb.Changes_Change{Type: string(kind), Name: []byte(name)}), w.size+len(name)+changeOverhead
	for w.size > keptChangeBytes {
		w.size -= len(w.changes[0].Name) + changeOverhead
		w.changes[0] = nil
		w.first, w.changes = w.first+1, w.changes[1:]
	}
	w.announce()
}

func (w *watch) announce() {
	close(w.changed)
	w.changed = make(chan struct{})
}

// take returns changes up to those made just now, and what is closed when there may be more.
func (w *watch) take(request *pb.Read) (*pb.Changes, <-chan struct{}) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.notifier != nil {
		w.notifier.drain()
	}
	from, end := request.From, w.first+uint64(len(w.changes))
	if request.Unread {
		from = w.unread
	}
	found := &pb.Changes{Folder: []byte(w.folder), Next: min(max(from, w.first), end), Missed: from < w.first || from > end}
	for size := 0; found.Next < end && size < pb.ChunkBytes; found.Next++ {
		if change := w.changes[found.Next-w.first]; change.Type == gap {
			found.Missed = true
		} else {
			found.Changes, size = append(found.Changes, change), size+len(w.folder)+2*len(change.Name)+changeOverhead
		}
	}
	w.unread = max(w.unread, found.Next)
	return found, w.changed
}
