package layer

import (
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/sandfleet/sandfleet/worker/internal/disk"
	"github.com/sandfleet/sandfleet/worker/internal/ids"
)

const (
	accessACL    = "system.posix_acl_access"
	defaultACL   = "system.posix_acl_default"
	capabilities = "security.capability"
)

// kept reports whether a layer carries an extended attribute: those that a sandbox's root can set.
func kept(name string) bool {
	return strings.HasPrefix(name, "user.") || name == accessACL || name == defaultACL || name == capabilities
}

// owners translates between the ids on a volume and those that programs see.
type owners disk.Volume

func (o owners) inside(id uint32) (uint32, error) {
	root := uint32(o.FirstID + ids.Root)
	switch {
	case o.Unshifted:
		return ids.User, nil
	case id >= root && id-root < ids.Count:
		return id - root, nil
	case id < ids.Count: // copied up from an image whose owners could not be shifted
		return id, nil
	}
	return 0, nil // made by the agent or the runtime
}

func (o owners) outside(id uint32) (uint32, error) {
	switch {
	case id >= ids.Count:
		return 0, fmt.Errorf("names the id %d, and a sandbox's end at %d", id, ids.Count-1)
	case o.Unshifted:
		return 0, nil
	}
	return uint32(o.FirstID+ids.Root) + id, nil
}

// translate returns an attribute's value with other ids in it.
func translate(name string, value []byte, id func(uint32) (uint32, error)) ([]byte, error) {
	switch name {
	case accessACL, defaultACL:
		return translateACL(value, id)
	case capabilities:
		return translateCapabilities(value, id)
	}
	return value, nil
}

// An ACL is a version, and then entries of a tag, rights and an id.
func translateACL(acl []byte, id func(uint32) (uint32, error)) ([]byte, error) {
	const versionBytes, entryBytes, namedUser, namedGroup = 4, 8, 2, 8
	if len(acl)%entryBytes != versionBytes {
		return nil, errors.New("has a damaged ACL")
	}
	for entry := range slices.Chunk(acl[versionBytes:], entryBytes) {
		if tag := binary.LittleEndian.Uint16(entry); tag == namedUser || tag == namedGroup {
			other, err := id(binary.LittleEndian.Uint32(entry[4:]))
			if err != nil {
				return nil, err
			}
			binary.LittleEndian.PutUint32(entry[4:], other)
		}
	}
	return acl, nil
}

// File capabilities of revision 3 end with the root for whom they hold. Revision 2 means id 0.
func translateCapabilities(value []byte, id func(uint32) (uint32, error)) ([]byte, error) {
	const revisionAt, secondBytes, thirdBytes = 3, 20, 24
	var root uint32
	switch {
	case len(value) == thirdBytes && value[revisionAt] == 3:
		root = binary.LittleEndian.Uint32(value[secondBytes:])
	case len(value) != secondBytes || value[revisionAt] != 2:
		return nil, errors.New("has damaged capabilities")
	}
	root, err := id(root)
	if value = value[:secondBytes]; root == 0 {
		value[revisionAt] = 2
		return value, err
	}
	value[revisionAt] = 3
	return binary.LittleEndian.AppendUint32(value, root), err
}

// xattrBytes is the most that Linux gives for a value, or for a list of names.
const xattrBytes = 64 << 10

// keptNames lists those of a file's attributes that a layer carries.
func keptNames(path string, scratch []byte) ([]string, error) {
	n, err := unix.Llistxattr(path, scratch)
	if errors.Is(err, unix.EOPNOTSUPP) || n == 0 && err == nil {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	return slices.DeleteFunc(strings.Split(string(scratch[:n]), "\x00"), func(name string) bool { return !kept(name) }), nil
}
