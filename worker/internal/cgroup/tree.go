package cgroup

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"
)

const (
	treePrefix = "sandfleet-"
	// hostLeaf holds the processes that v2 forbids in a group with limited children.
	hostLeaf    = "sandfleet.host"
	controllers = "+memory +pids +cpu"
)

// Tree is a folder of groups beneath the worker's own.
type Tree struct {
	at layout
	// alive is locked for as long as the tree is in use.
	alive *os.File
}

// Open makes a tree. It first kills and removes every tree whose owner has died.
func Open(name string) (*Tree, error) {
	own, err := locate("self")
	if err != nil {
		return nil, err
	}
	if own.v2 && filepath.Base(own.memory) == hostLeaf {
		own = unified(filepath.Dir(own.memory))
	}
	turn, err := lock(own.memory, unix.LOCK_EX)
	if err != nil {
		return nil, err
	}
	defer turn.Close()
	sweep(own)

	t := &Tree{at: own.child(treePrefix + strings.TrimPrefix(name, treePrefix))}
	if err := os.Mkdir(t.at.memory, 0o755); err != nil {
		return nil, err
	}
	if err := t.prepare(own); err != nil {
		return nil, errors.Join(err, t.Close())
	}
	return t, nil
}

func (t *Tree) prepare(own layout) (err error) {
	if t.alive, err = lock(t.at.memory, unix.LOCK_EX); err != nil {
		return err
	}
	if !own.v2 {
		if t.at.freezer != "" && makeDirs([]string{t.at.freezer}) != nil {
			t.at.freezer = "" // the others may have been delegated without it
		}
		return makeDirs(t.at.dirs()[1:])
	}
	if err := delegate(own.memory); err != nil {
		return err
	}
	return write(t.at.memory+"/cgroup.subtree_control", controllers)
}

// New makes an empty group with no limits.
func (t *Tree) New(name string) (*Group, error) {
	at := t.at.child(name)
	at.freezer = "" // under v1 that is one more folder to make for every job
	return create(&Group{at: at})
}

// NewForPrograms is New for the programs of an agent that is process 1. The group
// can be frozen, and neither its page cache nor a template inside it counts as used.
func (t *Tree) NewForPrograms(name string) (*Group, error) {
	return create(&Group{at: t.at.child(name), adopted: true, cached: true})
}

func create(g *Group) (*Group, error) {
	if err := cmp.Or(makeDirs(g.at.dirs()), g.Weigh(1)); err != nil {
		return nil, errors.Join(err, g.Remove())
	}
	return g, nil
}

// Close kills what still runs in the tree, and removes it.
func (t *Tree) Close() error {
	defer t.alive.Close()
	return removeTree(t.at)
}

// delegate lets the children of a v2 group have limits.
func delegate(dir string) error {
	err := write(dir+"/cgroup.subtree_control", controllers)
	// A process may fork while the others move, hence more than one try.
	for try := 0; errors.Is(err, unix.EBUSY) && try < 5; try++ {
		if err := os.MkdirAll(dir+"/"+hostLeaf, 0o755); err != nil {
			return err
		}
		for _, pid := range members(dir) {
			_ = write(dir+"/"+hostLeaf+"/cgroup.procs", fmt.Sprint(pid))
		}
		err = write(dir+"/cgroup.subtree_control", controllers)
	}
	if errors.Is(err, unix.ENOENT) {
		return fmt.Errorf("%s lacks one of the memory, pids and cpu controllers", dir)
	}
	return err
}

func sweep(own layout) {
	for _, name := range children(own) {
		if !strings.HasPrefix(name, treePrefix) {
			continue
		}
		held, err := lock(own.child(name).memory, unix.LOCK_EX|unix.LOCK_NB)
		if err == nil {
			_ = removeTree(own.child(name)) // another user's tree is not ours to remove
			held.Close()
		}
	}
}

func removeTree(at layout) (err error) {
	for _, name := range children(at) {
		err = errors.Join(err, removeTree(at.child(name)))
	}
	return errors.Join(err, (&Group{at: at}).Remove())
}

func children(at layout) (names []string) {
	entries, _ := os.ReadDir(at.memory)
	for _, entry := range entries {
		if entry.IsDir() {
			names = append(names, entry.Name())
		}
	}
	return names
}

func makeDirs(dirs []string) error {
	for _, dir := range dirs {
		if err := os.Mkdir(dir, 0o755); err != nil && !errors.Is(err, os.ErrExist) {
			return err
		}
	}
	return nil
}

func lock(dir string, how int) (*os.File, error) {
	file, err := os.Open(dir)
	if err != nil {
		return nil, err
	}
	if err := unix.Flock(int(file.Fd()), how); err != nil {
		file.Close()
		return nil, fmt.Errorf("lock %s: %w", dir, err)
	}
	return file, nil
}
