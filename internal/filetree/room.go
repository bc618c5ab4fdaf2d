package filetree

import (
	"archive/tar"
	"path"
)

const diskBlock = 4096

// Room returns about how much disk each layer takes when it is unpacked in an overlay
// on those before it. That may be far more than its tar.
func (t *Tree) Room() []int64 { return t.room }

func (t *Tree) count(size int64, layer int) {
	size = (max(size, 1) + diskBlock - 1) / diskBlock * diskBlock
	t.room[layer] += size
	t.allRoom += size
}

// countFolders counts each that leads to a change, since the layer gets its own copy.
func (t *Tree) countFolders(names []string, layer int) {
	n := t.root
	for _, name := range names {
		if n = n.child(name); n == nil || n.kind != tar.TypeDir {
			return
		}
		if n.counted <= layer {
			n.counted = layer + 1
			t.count(n.size, layer)
		}
	}
}

// countLinked counts the copy that an overlay makes of a lower file, to give it a hard link.
func (t *Tree) countLinked(name string, f *file, layer int) {
	if f.from != layer {
		names, _, _ := t.resolve(path.Dir(name)) // f was found there.
		t.countFolders(names, layer)
		t.count(f.size, layer)
	}
}
