package agent

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/sandfleet/sandfleet/schema"
	pb "github.com/sandfleet/sandfleet/worker/internal/agentproto"
	"github.com/sandfleet/sandfleet/worker/internal/languages"
)

// deepest bounds the walk through folders that a program made.
const deepest = 64

// collector sends the files under the home folder that match any glob.
type collector struct {
	access
	home   *os.Root
	globs  []string
	room   int64
	stream *pb.Stream
}

func (a access) collect(globs []string, room int64, stream *pb.Stream) error {
	c := &collector{access: a, room: room, stream: stream}
	for _, glob := range globs {
		c.globs = append(c.globs, path.Clean(strings.TrimPrefix(glob, languages.Home+"/")))
	}
	err := a.at(languages.Home, true, func(resolved string) (err error) {
		c.home, err = a.root.OpenRoot(resolved)
		return err
	})
	if _, gone := errors.AsType[*schema.Error](err); gone {
		return nil // the program has removed or closed it
	} else if err != nil {
		return err
	}
	defer c.home.Close()
	return c.walk(".", deepest)
}

func (c *collector) walk(dir string, depth int) error {
	var found []fs.FileInfo
	err := c.with(func() error {
		entries, _ := names(c.home, dir)
		for _, entry := range entries {
			if info, err := c.home.Lstat(path.Join(dir, entry)); err == nil && (info.IsDir() || c.matches(path.Join(dir, entry))) {
				found = append(found, info)
			}
		}
		return nil
	})
	for i := 0; i < len(found) && err == nil; i++ {
		if name := path.Join(dir, found[i].Name()); found[i].IsDir() && depth > 0 {
			err = c.walk(name, depth-1)
		} else if found[i].Mode().IsRegular() {
			err = c.send(name)
		}
	}
	return err
}

// matches passes over hidden files as a shell does, unless the glob names something hidden.
func (c *collector) matches(name string) bool {
	hidden := func(text string) bool { return strings.Contains("/"+text, "/.") }
	for _, glob := range c.globs {
		if glob == name || (!hidden(name) || hidden(glob)) && doublestar.MatchUnvalidated(glob, name) {
			return true
		}
	}
	return false
}

func (c *collector) send(name string) error {
	var file *os.File
	var size int64
	unreadable := c.with(func() (err error) {
		file, size, err = openRegular(c.home, name)
		return err
	})
	defer file.Close()
	fits := unreadable == nil && size <= c.room
	if err := c.stream.Send(&pb.Frame{Body: &pb.Frame_Match{Match: &pb.Match{Path: []byte(name), Fits: fits}}}); err != nil || !fits {
		return err
	}
	c.room -= size
	return c.stream.SendBlob(io.LimitReader(file, size))
}
