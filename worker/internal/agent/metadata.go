package agent

import (
	"errors"
	"os"
	"path"
	"strconv"
	"strings"
	"syscall"
	"unicode/utf8"

	"golang.org/x/sys/unix"

	"github.com/sandfleet/sandfleet/schema"
)

const metadataPrefix = "user."

func setMetadata(file *os.File, metadata map[string]string) error {
	for key, value := range metadata {
		err := unix.Fsetxattr(int(file.Fd()), metadataPrefix+key, []byte(value), 0)
		if errors.Is(err, syscall.ENOTSUP) {
			return schema.Errorf(schema.CodeInvalidRequest, "files in that folder take no metadata on this tier; write it without")
		} else if err != nil {
			return err
		}
	}
	return nil
}

// metadata returns those of a file's attributes that are text, as far as they fit.
func (f *files) metadata(resolved string) map[string]string {
	var list, value [2 * schema.MaxFileMetadataBytes]byte
	name, found, room := path.Join(f.wall.Root(), resolved), map[string]string{}, schema.MaxFileMetadataBytes
	size, _ := unix.Llistxattr(name, list[:])
	for attribute := range strings.SplitSeq(string(list[:max(size, 0)]), "\x00") {
		key, isOurs := strings.CutPrefix(attribute, metadataPrefix)
		if !isOurs || strings.HasPrefix(key, "overlay.") || !utf8.ValidString(key) {
			continue
		}
		if n, err := unix.Lgetxattr(name, attribute, value[:]); err == nil && len(key)+n <= room && utf8.Valid(value[:n]) {
			found[key], room = string(value[:n]), room-len(key)-n
		}
	}
	return found
}

// owners names a file's owner and group.
func (f *files) owners(stat *syscall.Stat_t) (owner, group string) {
	userUID, userGID := f.wall.Owner(false)
	rootUID, rootGID := f.wall.Owner(true)
	name := func(id uint32, user, root int) string {
		switch int(id) {
		case user:
			return string(schema.Unprivileged)
		case root:
			return string(schema.Root)
		}
		return strconv.Itoa(max(int(id)-root, 0))
	}
	return name(stat.Uid, userUID, rootUID), name(stat.Gid, userGID, rootGID)
}
