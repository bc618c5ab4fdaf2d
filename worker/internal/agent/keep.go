package agent

import (
	"bytes"
	"cmp"
	"errors"
	"io"
	"io/fs"
	"path"

	pb "github.com/sandfleet/sandfleet/worker/internal/agentproto"
)

// keptFile is one that every case of a batch starts with.
type keptFile struct {
	// resolved has no links, and stays so, since a reset leaves none.
	resolved string
	mode     fs.FileMode
	content  []byte
}

// keep writes a file, and remembers it for each reset.
func (a *Agent) keep(files access, name string, mode *uint32, content io.Reader) (*pb.FileInfo, error) {
	var seen bytes.Buffer
	info, err := files.write(name, mode, io.TeeReader(content, &seen))
	if err == nil {
		a.mu.Lock()
		defer a.mu.Unlock()
		a.kept = append(a.kept, keptFile{string(info.Path[1:]), fs.FileMode(info.Mode), seen.Bytes()})
	}
	return info, err
}

// restore puts the kept files in the emptied scratch folders.
func (a *Agent) restore() error {
	a.mu.Lock()
	kept, files := a.kept, a.files.as(false)
	a.mu.Unlock()
	if len(kept) == 0 {
		return nil
	}
	return files.with(func() (err error) {
		for _, file := range kept {
			err = cmp.Or(err, files.restore(file))
		}
		return err
	})
}

func (a access) restore(kept keptFile) error {
	file, err := a.create(kept.resolved)
	if errors.Is(err, fs.ErrNotExist) {
		if err = a.root.MkdirAll(path.Dir(kept.resolved), 0o755); err == nil {
			file, err = a.create(kept.resolved)
		}
	}
	if err != nil {
		return err
	}
	_, err = file.Write(kept.content)
	return cmp.Or(err, file.Chmod(kept.mode), file.Close())
}
