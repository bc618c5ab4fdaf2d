package vmimages

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

// flush writes out the file system that holds dir, which is far quicker than
// syncing the tens of thousands of files in a root one by one.
func flush(dir string) error {
	file, err := os.Open(dir)
	if err != nil {
		return err
	}
	return errors.Join(unix.Syncfs(int(file.Fd())), file.Close())
}
