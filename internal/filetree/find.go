package filetree

import (
	"archive/tar"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"
)

// maxLinks is how many Linux follows in one path.
const maxLinks = 40

// resolve follows links as a process inside the tree would. It returns the names
// that lead from the root, and the node there if there is one.
func (t *Tree) resolve(name string) (names []string, found *node, err error) {
	trail, ahead := []*node{t.root}, strings.Split(name, "/")
	for links := 0; len(ahead) > 0; {
		step := ahead[0]
		ahead = ahead[1:]
		switch next := trail[len(names)].child(step); {
		case step == "" || step == ".":
		case step == "..":
			names = names[:max(len(names)-1, 0)]
		case next == nil || next.kind != tar.TypeSymlink:
			names, trail = append(names, step), append(trail, next)
		case links == maxLinks:
			return nil, nil, errors.New("it leads through too many links")
		default:
			if links++; path.IsAbs(next.link) {
				names = nil
			}
			ahead = append(strings.Split(next.link, "/"), ahead...)
		}
		trail = trail[:len(names)+1]
	}
	return names, trail[len(names)], nil
}

// lstat follows no link at the end of name.
func (t *Tree) lstat(name string) *file {
	_, parent, _ := t.resolve(path.Dir(name))
	if found := parent.child(path.Base(name)); found != nil {
		return found.file
	}
	return nil
}

func (t *Tree) find(name string) (*node, error) {
	_, found, err := t.resolve(name)
	if err == nil && found == nil {
		err = fs.ErrNotExist
	}
	if err != nil {
		return nil, fmt.Errorf("%.200q: %w", name, err)
	}
	return found, nil
}

// IsFolder reports whether name leads to a folder.
func (t *Tree) IsFolder(name string) bool {
	found, err := t.find(name)
	return err == nil && found.kind == tar.TypeDir
}

// Executable reports whether name leads to a program.
func (t *Tree) Executable(name string) bool {
	found, err := t.find(name)
	return err == nil && found.kind == tar.TypeReg && found.mode&0o111 != 0
}

// Folders visits each folder by its path, and those in it if visit returns true.
func (t *Tree) Folders(visit func(name string) bool) { t.root.folders("", visit) }

func (n *node) folders(dir string, visit func(name string) bool) {
	for name, child := range n.children {
		if name = dir + "/" + name; child.kind == tar.TypeDir && len(name) <= MaxPath && visit(name) {
			child.folders(name, visit)
		}
	}
}

// Glob returns, in order, the absolute paths that match a pattern of path.Match. A name
// with no wildcard must exist, and a pattern may match nothing.
func (t *Tree) Glob(pattern string) ([]string, error) {
	pattern = path.Join("/", pattern)
	if !strings.ContainsAny(pattern, `*?[`) {
		_, err := t.find(pattern)
		return []string{pattern}, err
	}
	if _, err := path.Match(pattern, ""); err != nil {
		return nil, fmt.Errorf("%.200q: %w", pattern, err)
	}
	matches, seen, size := []string{"/"}, 0, 0
	for part := range strings.SplitSeq(pattern[1:], "/") {
		var deeper []string
		for _, dir := range matches {
			for _, name := range t.list(dir) {
				// Links can make a small tree endless.
				if seen++; seen > 2*MaxEntries || size > MaxNames {
					return nil, fmt.Errorf("%.200q leads to too many files", pattern)
				}
				if ok, _ := path.Match(part, name); ok {
					deeper, size = append(deeper, path.Join(dir, name)), size+len(dir)+len(name)
				}
			}
		}
		matches = deeper
	}
	return matches, nil
}

func (t *Tree) list(dir string) []string {
	found, err := t.find(dir)
	if err != nil {
		return nil
	}
	return found.names()
}

func (n *node) names() []string { return slices.Sorted(maps.Keys(n.children)) }
