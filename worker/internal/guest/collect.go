package guest

import (
	"io"
	"os"
	"path"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
)

// deepest bounds the walk through folders that a program made.
const deepest = 64

// collector sends the files under Home that match any glob.
type collector struct {
	home  *os.Root
	globs []string
	room  int64
	w     io.Writer
}

func (f *files) collect(globs []string, room int64, w io.Writer) error {
	if err := f.open(); err != nil {
		return err
	}
	c := &collector{home: f.roots[0], room: room, w: w}
	for _, glob := range globs {
		c.globs = append(c.globs, path.Clean(strings.TrimPrefix(glob, Home+"/")))
	}
	return c.walk(".", deepest)
}

func (c *collector) walk(dir string, depth int) error {
	entries, _ := names(c.home, dir)
	for _, entry := range entries {
		name := path.Join(dir, entry)
		info, err := c.home.Lstat(name)
		switch {
		case err != nil:
			continue
		case info.IsDir() && depth > 0:
			err = c.walk(name, depth-1)
		case info.Mode().IsRegular() && c.matches(name):
			err = c.send(name)
		}
		if err != nil {
			return err
		}
	}
	return nil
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
	file, size, err := openRegular(c.home, name)
	if err != nil {
		return writeJSON(c.w, kindFile, match{Path: name})
	}
	defer file.Close()
	fits := size <= c.room
	if err := writeJSON(c.w, kindFile, match{name, fits}); err != nil || !fits {
		return err
	}
	c.room -= size
	return writeBlob(c.w, io.LimitReader(file, size))
}
