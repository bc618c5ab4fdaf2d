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

// These bound the walk through folders that a program made: its depth, and the entries that it looks at.
const (
	deepest      = 64
	mostSearched = 1 << 20
)

// collector sends the files under the home folder that match any glob.
type collector struct {
	access
	home  *os.Root
	globs []string
	room  int64
	// left is how many more entries it may look at.
	left   int
	stream *pb.Stream
}

func (a access) collect(globs []string, room int64, stream *pb.Stream) error {
	c := &collector{access: a, room: room, left: mostSearched, stream: stream}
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
	return c.walk(".", 0)
}

// walk holds fewer names the deeper it is. A folder that it cannot search to the end is named as left out.
func (c *collector) walk(name string, depth int) error {
	var dir *os.File
	if err := c.with(func() error { dir, _ = openFolder(c.home, name); return nil }); err != nil || dir == nil {
		return err
	}
	defer dir.Close()
	for {
		entries, _ := nextNames(dir, max(pb.MostEntries>>depth, 1024))
		if len(entries) == 0 {
			return nil
		}
		if c.left -= len(entries); c.left < 0 {
			return c.stream.Send(&pb.Frame{Body: &pb.Frame_Match{Match: &pb.Match{Path: []byte(name + "/")}}})
		}
		if err := c.visit(name, entries, depth); err != nil {
			return err
		}
	}
}

func (c *collector) visit(dir string, entries []string, depth int) error {
	kinds := make([]fs.FileMode, len(entries))
	err := c.with(func() error {
		for i, entry := range entries {
			kinds[i] = fs.ModeIrregular
			if info, err := c.home.Lstat(path.Join(dir, entry)); err == nil {
				kinds[i] = info.Mode()
			}
		}
		return nil
	})
	for i := 0; i < len(entries) && err == nil; i++ {
		if name := path.Join(dir, entries[i]); kinds[i].IsDir() && depth < deepest {
			err = c.walk(name, depth+1)
		} else if kinds[i].IsRegular() && c.matches(name) {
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
