package filetree

import (
	"archive/tar"
	"cmp"
	"crypto/sha256"
	"fmt"
	"path"
	"strings"

	"github.com/moby/patternmatcher"
)

// Selection is some of a Tree's files under new names.
type Selection struct {
	tree *Tree
	root *node
	// entries and names count towards the limits.
	entries, names int
}

// Select starts with no files.
func (t *Tree) Select() *Selection { return &Selection{tree: t, root: newFolder()} }

// Next starts with no files, and with only what s has left of the limits.
func (s *Selection) Next() *Selection {
	return &Selection{tree: s.tree, root: newFolder(), entries: s.entries, names: s.names}
}

// Add copies the file that from leads to, or the contents of that folder, to a path under the
// top of the selection, which a file needs. Links in the folder stay links. Excluded names are
// written as in a .dockerignore, from that folder down.
func (s *Selection) Add(from, to string, exclude []string) error {
	source, err := s.tree.find(from)
	if err != nil {
		return err
	}
	excluded, err := patternmatcher.New(exclude)
	if err != nil {
		return err
	}
	if source.kind == tar.TypeDir {
		return s.addContents(source, "", to, excluded)
	}
	if skip, err := excluded.MatchesOrParentMatches(path.Base(from)); skip || err != nil {
		return err
	}
	return s.put(to, source.file)
}

// AddFolder gives to, which may be the top, the mode and owner of the folder that from leads to.
func (s *Selection) AddFolder(from, to string) error {
	source, err := s.tree.find(from)
	switch {
	case err != nil || source.kind != tar.TypeDir:
		return cmp.Or(err, fmt.Errorf("%.200q is no folder", from))
	case path.Join("/", to) == "/":
		s.root.file = source.file
		return nil
	}
	return s.put(to, source.file)
}

func (s *Selection) addContents(folder *node, dir, to string, excluded *patternmatcher.PatternMatcher) error {
	for name, child := range folder.children {
		name = path.Join(dir, name)
		skip, err := excluded.MatchesOrParentMatches(name)
		if err == nil && !skip {
			err = s.put(path.Join(to, name), child.file)
		}
		if err == nil && (!skip || excluded.Exclusions()) {
			err = s.addContents(child, name, to, excluded)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (s *Selection) put(name string, f *file) error {
	if s.entries, s.names = s.entries+1, s.names+len(name); s.entries > MaxEntries || s.names > MaxNames || len(name) > MaxPath {
		return fmt.Errorf("one copy may have %d entries, with paths of %d bytes each and %d MiB in all", MaxEntries, MaxPath, MaxNames>>20)
	}
	names := strings.Split(path.Join("/", name)[1:], "/")
	last := len(names) - 1
	if names[last] == "" {
		return fmt.Errorf("a file cannot be copied to %q", name)
	}
	parent, made := s.root.makeFolders(names[:last], 0)
	s.entries += made
	parent.put(names[last], f, 0)
	return nil
}

// named is a selected file. Of the names of one file, all but the first have that as their twin.
type named struct {
	*file
	name, twin string
}

// list returns each folder before its contents.
func (s *Selection) list() (all []named) {
	first := map[*file]string{}
	var visit func(folder *node, dir string)
	visit = func(folder *node, dir string) {
		for _, name := range folder.names() {
			child := folder.children[name]
			n := named{child.file, dir + name, first[child.file]}
			if all = append(all, n); child.kind == tar.TypeDir {
				visit(child, n.name+"/")
			} else if n.twin == "" {
				first[child.file] = n.name
			}
		}
	}
	if s.root.file != unlisted {
		all = append(all, named{file: s.root.file, name: "."})
	}
	visit(s.root, "")
	return all
}

// Sum changes with anything that WriteTar writes, except times.
func (s *Selection) Sum() [sha256.Size]byte {
	sum := sha256.New()
	for _, n := range s.list() {
		fmt.Fprintf(sum, "%q %q %q %d %o %x\n", n.name, n.twin, n.link, n.kind, n.mode, n.sum)
	}
	return [sha256.Size]byte(sum.Sum(nil))
}
