package agent

import (
	"archive/tar"
	"cmp"
	"encoding/binary"
	"errors"
	"io/fs"
	"os"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

const (
	xattrRecord  = "SCHILY.xattr."
	capabilities = "security.capability"
)

// hasOwners reports whether the sandbox has a range of ids, and returns the first in the agent's eyes.
func (f *files) hasOwners() (first int, ok bool) {
	first, _ = f.wall.Owner(true)
	user, _ := f.wall.Owner(false)
	return first, first != user
}

// own calls chown with the ids that an entry is to have, if files can have any.
func (u *unpacker) own(h *tar.Header, chown func(uid, gid int) error) error {
	uid, gid := h.Uid, h.Gid
	if u.owner != nil {
		uid, gid = u.owner.Uid, u.owner.Gid
	}
	first, ok := u.hasOwners()
	if err := cmp.Or(checkID(uid), checkID(gid)); err != nil || !ok {
		return err
	}
	return chown(first+uid, first+gid)
}

// dress gives a file its owner first, since that clears setuid bits and capabilities.
func (u *unpacker) dress(file *os.File, h *tar.Header) error {
	if err := u.own(h, file.Chown); err != nil {
		return err
	}
	if err := file.Chmod(h.FileInfo().Mode() & (fs.ModePerm | fs.ModeSetuid | fs.ModeSetgid | fs.ModeSticky)); err != nil {
		return err
	}
	first, hasOwners := u.hasOwners()
	for record, text := range h.PAXRecords {
		name, isXattr := strings.CutPrefix(record, xattrRecord)
		value := []byte(text)
		// These are what a sandbox's root can set, and what a snapshot keeps.
		switch {
		case !isXattr:
			continue
		case strings.HasPrefix(name, "user."):
		case name == capabilities && hasOwners:
		case strings.HasPrefix(name, "system.posix_acl_") && hasOwners:
			if err := shiftACL(value, first); err != nil {
				return err
			}
		default:
			continue
		}
		if err := unix.Fsetxattr(int(file.Fd()), name, value, 0); err != nil && !errors.Is(err, unix.EOPNOTSUPP) {
			return err
		}
	}
	return nil
}

// shiftACL adds first to each id. An ACL is a version, and then entries of a tag, rights and an id.
func shiftACL(acl []byte, first int) error {
	const versionBytes, entryBytes, namedUser, namedGroup = 4, 8, 2, 8
	if len(acl)%entryBytes != versionBytes {
		return unix.EINVAL
	}
	for entry := range slices.Chunk(acl[versionBytes:], entryBytes) {
		if tag := binary.LittleEndian.Uint16(entry); tag == namedUser || tag == namedGroup {
			id := int(binary.LittleEndian.Uint32(entry[4:]))
			if err := checkID(id); err != nil {
				return err
			}
			binary.LittleEndian.PutUint32(entry[4:], uint32(first+id))
		}
	}
	return nil
}
