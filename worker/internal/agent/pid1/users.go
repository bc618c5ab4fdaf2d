package pid1

import (
	"cmp"
	"fmt"
	"os"

	"golang.org/x/sys/unix"

	"github.com/sandfleet/sandfleet/worker/internal/ids"
)

// Users says which ids the agent has to give to programs.
type Users int

const (
	// SameUser has programs share the agent's uid, and there is no root. As
	// process 1 the agent is out of their reach all the same: they can neither
	// kill it nor, once it is not dumpable, look into it.
	SameUser Users = iota
	// OneID is all that an ordinary user's worker has. That id is `user` in one
	// user namespace, and root in another.
	OneID
	// ManyIDs is a whole range, laid out as package ids says. Programs have a user
	// namespace beneath the agent's.
	ManyIDs
	// SharedIDs is the same range in one user namespace, since CRIU cannot save two. Root has
	// the agent's uid, and is kept from it as under SameUser, and by having fewer capabilities.
	SharedIDs
)

// nested reports whether programs have a user namespace apart from the agent's.
func (u Users) nested() bool { return u == OneID || u == ManyIDs }

// Owner implements agent.Wall.
func (w *wall) Owner(root bool) (uid, gid int) {
	switch w.Users {
	case ManyIDs:
		return ids.Root + inside(root), ids.Root + inside(root)
	case SharedIDs:
		return inside(root), inside(root)
	default:
		return os.Getuid(), os.Getgid() // each copy of a checkpoint has its own
	}
}

// inside returns the uid, and the gid, that a program sees itself having.
func inside(root bool) int {
	if root {
		return 0
	}
	return ids.User
}

// makeNamespaces makes the user namespaces that programs join.
func (w *wall) makeNamespaces() (err error) {
	if !w.Users.nested() || w.GVisor {
		return nil
	}
	if w.userNS, err = w.makeNamespace(false); err != nil {
		return err
	}
	if w.rootNS = w.userNS; w.Users == OneID {
		w.rootNS, err = w.makeNamespace(true)
	}
	return err
}

func (w *wall) makeNamespace(root bool) (fd int, err error) {
	child := &child{flags: unix.CLONE_NEWUSER}
	_, _, err = w.start(child, func(pid int) error {
		if err := w.mapIDs(pid, root); err != nil {
			return err
		}
		fd, err = unix.Open(fmt.Sprintf("/proc/%d/ns/user", pid), unix.O_RDONLY|unix.O_CLOEXEC, 0)
		return err
	})
	if err != nil {
		return 0, fmt.Errorf("make the programs' user namespace: %w", err)
	}
	return fd, nil
}

func (w *wall) mapIDs(pid int, root bool) error {
	mapping := fmt.Appendf(nil, "0 %d %d", ids.Root, ids.Count)
	if w.Users == OneID {
		mapping = fmt.Appendf(nil, "%d 0 1", inside(root))
	}
	dir := fmt.Sprintf("/proc/%d/", pid)
	return cmp.Or(write(dir+"uid_map", mapping), write(dir+"gid_map", mapping))
}

func write(name string, content []byte) error {
	file, err := os.OpenFile(name, os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	_, err = file.Write(content)
	return cmp.Or(err, file.Close())
}
