package container

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/sandfleet/sandfleet/worker/internal/languages"
)

const diskFlags = unix.MS_NOSUID | unix.MS_NODEV

// writable lists the folders of a scratch and where a container sees each.
var writable = []struct {
	name, inside string
	mode         fs.FileMode
}{
	{"home", languages.Home, 0o755},
	{"tmp", "/tmp", 0o777 | fs.ModeSticky},
	{"shm", "/dev/shm", 0o777 | fs.ModeSticky},
}

// scratch is the path of one tmpfs that holds all that a plain container can write, so
// that its folders share one quota. It also holds the account files.
type scratch string

func (s scratch) path(name string) string { return filepath.Join(string(s), name) }

// create leaves nothing if it fails. accounts has the image's files for /etc.
func (s scratch) create(uid int, accounts map[string][]byte) error {
	if err := os.Mkdir(string(s), 0o700); err != nil {
		return err
	}
	options := fmt.Sprintf("mode=755,nr_inodes=500k,size=%d", startDiskBytes)
	if err := unix.Mount("tmpfs", string(s), "tmpfs", diskFlags, options); err != nil {
		return errors.Join(err, os.Remove(string(s)))
	}
	var err error
	for _, folder := range writable {
		err = errors.Join(err, os.Mkdir(s.path(folder.name), 0), os.Chmod(s.path(folder.name), folder.mode))
	}
	if err = errors.Join(err, s.writeAccounts(uid, accounts), os.Chown(s.path("home"), uid, uid)); err != nil {
		return errors.Join(err, s.remove())
	}
	return nil
}

// writeAccounts keeps any files that are there, since a container may have them mounted.
func (s scratch) writeAccounts(uid int, accounts map[string][]byte) (err error) {
	for name, text := range accounts {
		text = bytes.Replace(text, []byte("user:x:1000:1000:"), fmt.Appendf(nil, "user:x:%d:%[1]d:", uid), 1)
		text = bytes.Replace(text, []byte("user:x:1000:"), fmt.Appendf(nil, "user:x:%d:", uid), 1)
		err = errors.Join(err, os.WriteFile(s.path(name), text, 0), os.Chmod(s.path(name), 0o644))
	}
	return err
}

func (s scratch) used() (int64, error) {
	var stat unix.Statfs_t
	err := unix.Statfs(string(s), &stat)
	return int64(stat.Blocks-stat.Bfree) * stat.Bsize, err
}

// resize leaves no room, and deletes nothing, if more than size is in use.
func (s scratch) resize(size int64) error {
	used, err := s.used()
	if err != nil {
		return err
	}
	return unix.Mount("", string(s), "", unix.MS_REMOUNT|diskFlags, fmt.Sprintf("size=%d", max(size, used)))
}

func (s scratch) remove() error { return unmount(string(s)) }
