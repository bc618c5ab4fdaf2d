package natsd

import (
	"os"
	"syscall"
)

// diskIsFull is false for a file system that states no size.
func diskIsFull(dir string) bool {
	var fs syscall.Statfs_t
	if syscall.Statfs(dir, &fs) != nil {
		return false
	}
	free := fs.Bavail
	if os.Geteuid() == 0 {
		free = fs.Bfree
	}
	return fs.Blocks > 0 && free*uint64(fs.Bsize) < minFree || fs.Files > 0 && fs.Ffree == 0
}
