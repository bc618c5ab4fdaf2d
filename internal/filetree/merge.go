package filetree

import (
	"archive/tar"
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"path"
	"strings"
)

// Layer is a tar with the index that WriteIndex made of it.
type Layer interface {
	OpenIndex(ctx context.Context) (io.ReadCloser, error)
	OpenAt(ctx context.Context, offset int64) (io.ReadCloser, error)
}

// Tree is what some layers unpack to, without devices and pipes. It never changes.
type Tree struct {
	layers []Layer
	root   *node
	// entries and names count towards the limits.
	entries, names int
	// room has the bytes of disk that each layer takes, and allRoom their sum.
	room    []int64
	allRoom int64
}

// node is a name in a folder.
type node struct {
	*file
	children map[string]*node
	// layer is the last that wrote here or beneath, whose whiteouts spare the node.
	layer int
	// counted is the last layer whose room includes this folder, from 1.
	counted int
}

// file is shared by hard links.
type file struct {
	kind byte
	mode int64
	size int64
	link string
	sum  []byte
	// from is the layer with its header, or -1 for a folder that none lists.
	from int
	at   int64
}

var unlisted = &file{kind: tar.TypeDir, mode: 0o755, from: -1}

func newFolder() *node { return &node{file: unlisted, children: map[string]*node{}} }

// Merge lays each layer over those before it.
func Merge(ctx context.Context, layers ...Layer) (*Tree, error) {
	t := &Tree{layers: layers, root: newFolder(), room: make([]int64, len(layers))}
	for i := range layers {
		if err := t.merge(ctx, i); err != nil {
			return nil, fmt.Errorf("layer %d: %w", i+1, err)
		}
	}
	return t, nil
}

func (t *Tree) merge(ctx context.Context, layer int) error {
	index, err := t.layers[layer].OpenIndex(ctx)
	if err != nil {
		return err
	}
	defer index.Close()
	lines := bufio.NewScanner(index)
	for lines.Scan() && lines.Err() == nil {
		var e entry
		if err := json.Unmarshal(lines.Bytes(), &e); err != nil {
			return fmt.Errorf("its index is damaged: %w", err)
		}
		if err := ctx.Err(); err != nil {
			return err
		}
		if err := cmp.Or(t.add(e, layer), t.checkLimits()); err != nil {
			return fmt.Errorf("%w: entry %.200q: %w", ErrUnusable, e.Name, err)
		}
	}
	return lines.Err()
}

func (t *Tree) add(e entry, layer int) error {
	if err := e.check(); err != nil || string(e.Name) == "." {
		return err
	}
	dir, name := path.Split(string(e.Name))
	names, parent, err := t.resolve(dir)
	if err != nil {
		return err
	}
	length := len(path.Join(names...)) + len(name) // which links may have made longer
	if length > MaxPath {
		return fmt.Errorf("a path may have %d bytes", MaxPath)
	}
	t.entries, t.names = t.entries+1, t.names+length+len(e.Link)
	defer t.countFolders(names, layer)
	t.count(e.Size, layer)
	if hidden, whiteout := strings.CutPrefix(name, whiteoutPrefix); whiteout {
		if name == opaqueWhiteout {
			parent.hideChildren(layer)
		} else {
			parent.hide(hidden, layer)
		}
		return nil
	}
	f := &file{kind: e.Type, mode: e.Mode, size: e.Size, link: string(e.Link), sum: e.Sum, from: layer, at: e.At}
	if e.Type == tar.TypeLink {
		if f = t.lstat(f.link); f == nil || f.kind == tar.TypeDir {
			return fmt.Errorf("it is a hard link to %.200q, which is no file", e.Link)
		}
		t.countLinked(string(e.Link), f, layer)
	}
	parent, made := t.root.makeFolders(names, layer)
	t.entries += made
	parent.put(strings.Clone(name), f, layer).counted = layer + 1
	return nil
}

func (t *Tree) checkLimits() error {
	switch {
	case t.entries > MaxEntries || t.names > MaxNames:
		return fmt.Errorf("an image may have %d entries, with %d MiB of paths", MaxEntries, MaxNames>>20)
	case t.allRoom > MaxBytes:
		return fmt.Errorf("the layers may unpack to %d GiB, with their holes and a copy of each lower file that a hard link names", MaxBytes>>30)
	}
	return nil
}

// makeFolders replaces whatever is in their way, and counts those that are new.
func (n *node) makeFolders(names []string, layer int) (last *node, made int) {
	for _, name := range names {
		next := n.children[name]
		if next == nil || next.kind != tar.TypeDir {
			next, made = newFolder(), made+1
			n.children[name] = next
		}
		n, next.layer = next, layer
	}
	return n, made
}

// put keeps what is in a folder if a folder takes its place.
func (n *node) put(name string, f *file, layer int) *node {
	child := &node{file: f, layer: layer}
	switch f.kind {
	case tar.TypeDir:
		child, _ = n.makeFolders([]string{name}, layer)
		child.file = f
	case tar.TypeReg, tar.TypeSymlink:
		n.children[name] = child
	default:
		delete(n.children, name)
	}
	return child
}

func (n *node) child(name string) *node {
	if n == nil {
		return nil
	}
	return n.children[name]
}

func (n *node) hide(name string, layer int) {
	if child := n.child(name); child != nil && child.layer == layer {
		child.hideChildren(layer)
	} else if child != nil {
		delete(n.children, name)
	}
}

func (n *node) hideChildren(layer int) {
	if n != nil {
		for name := range n.children {
			n.hide(name, layer)
		}
	}
}
