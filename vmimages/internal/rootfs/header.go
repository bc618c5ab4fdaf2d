package rootfs

import (
	"archive/tar"
	"maps"
	"strings"
	"syscall"
)

// nobody is the highest id that a sandbox has.
const nobody = 65534

// confine leaves an entry the rights that have a meaning in a sandbox. An id
// that a sandbox lacks becomes nobody's, and nothing runs under it.
func confine(header *tar.Header) {
	if header.Uid < 0 || header.Uid > nobody {
		header.Uid, header.Mode = nobody, header.Mode&^syscall.S_ISUID
	}
	if header.Gid < 0 || header.Gid > nobody {
		header.Gid, header.Mode = nobody, header.Mode&^syscall.S_ISGID
	}
	maps.DeleteFunc(header.PAXRecords, func(key, _ string) bool {
		return header.Typeflag == tar.TypeSymlink || !keepsAttribute(strings.TrimPrefix(key, "SCHILY.xattr."))
	})
}

// keepsAttribute leaves out whatever overlayfs or the host's security modules would obey.
func keepsAttribute(name string) bool {
	return name == "security.capability" || strings.HasPrefix(name, "user.") && !strings.HasPrefix(name, "user.overlay.")
}

// flatten makes an entry readable by all, with no special bit and no attribute.
func flatten(header *tar.Header) {
	if header.Typeflag == tar.TypeDir || header.Mode&0o111 != 0 {
		header.Mode = 0o755
	} else {
		header.Mode = 0o644
	}
	header.PAXRecords = nil
}
