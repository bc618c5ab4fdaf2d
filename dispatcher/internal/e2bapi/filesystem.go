package e2bapi

import (
	"cmp"
	"context"
	"io/fs"
	"net/http"
	"path"
	"strings"
	"time"

	"github.com/sandfleet/sandfleet/internal/session"
	"github.com/sandfleet/sandfleet/internal/wire"
	"github.com/sandfleet/sandfleet/schema"
)

// maxEntries bounds the dispatcher's memory in a deep listing.
const maxEntries = 100_000

type pathRequest struct {
	Path  string `json:"path"`
	Depth int    `json:"depth"`
}

type moveRequest struct {
	Source      string `json:"source"`
	Destination string `json:"destination"`
}

type entryResponse struct {
	Entry entry `json:"entry"`
}

type listResponse struct {
	Entries []entry `json:"entries,omitempty"`
}

type entry struct {
	Name        string            `json:"name"`
	Type        string            `json:"type"`
	Path        string            `json:"path"`
	Size        int64             `json:"size,string"`
	Mode        uint32            `json:"mode"`
	Permissions string            `json:"permissions"`
	Owner       string            `json:"owner"`
	Group       string            `json:"group"`
	Modified    time.Time         `json:"modifiedTime"`
	Target      string            `json:"symlinkTarget,omitempty"`
	IsLink      bool              `json:"isSymlink,omitempty"`
	Metadata    map[string]string `json:"metadata,omitempty"`
}

func filesystemMethods() map[string]http.Handler {
	return map[string]http.Handler{
		"Stat": unary(stat), "ListDir": unary(listDir), "MakeDir": unary(makeDir), "Move": unary(move), "Remove": unary(remove),
		"WatchDir": serverStream(watchDir), "CreateWatcher": unary(createWatcher), "GetWatcherEvents": unary(getWatcherEvents), "RemoveWatcher": unary(removeWatcher),
	}
}

// resolve makes a path absolute as envd does.
func resolve(name string) string {
	if path.IsAbs(name) {
		return name
	}
	if name == "~" || strings.HasPrefix(name, "~/") {
		name = name[1:]
	}
	return path.Join(home, name)
}

func newEntry(info schema.FileInfo) entry {
	kind, mode := "FILE_TYPE_FILE", fs.FileMode(info.Mode).Perm()
	switch info.Type {
	case schema.FileFolder:
		kind, mode = "FILE_TYPE_DIRECTORY", mode|fs.ModeDir
	case schema.FileLink:
		kind, mode = "FILE_TYPE_SYMLINK", mode|fs.ModeSymlink
	}
	return entry{
		Name: info.Name, Type: kind, Path: info.Path, Size: info.SizeBytes, Mode: uint32(mode.Perm()), Permissions: mode.String(),
		Owner: cmp.Or(info.Owner, userName), Group: cmp.Or(info.Group, userName), Modified: info.ModifiedAt.UTC(),
		Target: info.Target, IsLink: info.Target != "", Metadata: metadataOf(info),
	}
}

func stat(ctx context.Context, box sandbox, req pathRequest) (entryResponse, error) {
	name := resolve(req.Path)
	info, err := box.Stat(ctx, name)
	if info.Target != "" {
		info.Name, info.Path = path.Base(name), name
	}
	return entryResponse{newEntry(info)}, err
}

func listDir(ctx context.Context, box sandbox, req pathRequest) (listResponse, error) {
	var list listResponse
	err := list.walk(ctx, box, resolve(req.Path), req.Depth)
	return list, err
}

func (l *listResponse) walk(ctx context.Context, box sandbox, folder string, depth int) error {
	children, err := box.List(ctx, folder)
	if err != nil {
		return err
	}
	for _, child := range children {
		if len(l.Entries) == maxEntries {
			return invalid("the listing has over %d entries: ask for less depth", maxEntries)
		}
		l.Entries = append(l.Entries, newEntry(child))
		if depth > 1 && child.Type == schema.FileFolder {
			if err := l.walk(ctx, box, child.Path, depth-1); err != nil {
				return err
			}
		}
	}
	return nil
}

func makeDir(ctx context.Context, box sandbox, req pathRequest) (entryResponse, error) {
	err := box.Mkdir(ctx, resolve(req.Path))
	if wire.HasCode(err, schema.CodeForbidden) && box.user == "" && makeForUser(ctx, box, resolve(req.Path)) {
		err = nil
	}
	if err != nil {
		return entryResponse{}, err
	}
	return stat(ctx, box, req)
}

// makeForUser has root make a folder and give it to the user, as envd does, if the policy allows root.
func makeForUser(ctx context.Context, box session.Commands, folder string) (made bool) {
	const script = `[ ! -e "$0" ] && mkdir -p "$0" && chown user: "$0"`
	pid, err := box.Start(ctx, session.Command{Argv: []string{"/bin/sh", "-c", script, path.Clean(folder)}, User: schema.Root})
	return err == nil && awaitCommand(ctx, box, pid, "mkdir") == nil
}

func move(ctx context.Context, box sandbox, req moveRequest) (entryResponse, error) {
	if err := box.Rename(ctx, resolve(req.Source), resolve(req.Destination)); err != nil {
		return entryResponse{}, err
	}
	return stat(ctx, box, pathRequest{Path: req.Destination})
}

// remove succeeds on a missing path, as envd's does.
func remove(ctx context.Context, box sandbox, req pathRequest) (empty, error) {
	if req.Path == "" {
		return empty{}, invalid("name the path to remove")
	}
	if err := box.Remove(ctx, resolve(req.Path)); !wire.HasCode(err, schema.CodeNotFound) {
		return empty{}, err
	}
	return empty{}, nil
}
