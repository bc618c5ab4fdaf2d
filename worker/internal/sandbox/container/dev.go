package container

import (
	"cmp"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// devFolder is what runc put in a container's /dev.
type devFolder []devEntry

type devEntry struct {
	name, target string
	stat         unix.Stat_t
}

func readDev(dir string) (folder devFolder, err error) {
	files, err := os.ReadDir(dir)
	for _, file := range files {
		entry, path := devEntry{name: file.Name()}, filepath.Join(dir, file.Name())
		entry.target, _ = os.Readlink(path) // most are not links
		err = cmp.Or(err, unix.Lstat(path, &entry.stat))
		folder = append(folder, entry)
	}
	return folder, err
}

// mount makes another like it. The thread must have its own umask.
func (f devFolder) mount(dir string) error {
	defer unix.Umask(unix.Umask(0))
	err := cmp.Or(os.Mkdir(dir, 0o755), unix.Mount("tmpfs", dir, "tmpfs", unix.MS_NOSUID, devOptions))
	for _, entry := range f {
		if err != nil {
			break
		}
		switch path := filepath.Join(dir, entry.name); entry.stat.Mode & unix.S_IFMT {
		case unix.S_IFDIR:
			err = os.Mkdir(path, 0o755)
		case unix.S_IFLNK:
			err = os.Symlink(entry.target, path)
		default:
			err = unix.Mknod(path, entry.stat.Mode, int(entry.stat.Rdev))
		}
	}
	return err
}
