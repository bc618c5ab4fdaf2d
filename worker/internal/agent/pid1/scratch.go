package pid1

import (
	"cmp"
	"fmt"
	"io/fs"
	"os"

	"golang.org/x/sys/unix"

	"github.com/sandfleet/sandfleet/worker/internal/ids"
	"github.com/sandfleet/sandfleet/worker/internal/languages"
)

// mountScratch puts the three writable folders on one tmpfs of the sandbox's own kernel.
func mountScratch(mb int64) error {
	err := unix.Mount("tmpfs", "/tmp", "tmpfs", unix.MS_NOSUID|unix.MS_NODEV, fmt.Sprint("mode=755,size=", mb<<20))
	// /tmp comes last, as it covers the others' sources.
	for i, folder := range []struct {
		target string
		owner  int
		mode   fs.FileMode
	}{{languages.Home, ids.User, 0o755}, {"/dev/shm", 0, fs.ModeSticky | 0o777}, {"/tmp", 0, fs.ModeSticky | 0o777}} {
		if err != nil {
			break
		}
		source, owner := fmt.Sprint("/tmp/", i), ids.Root+folder.owner
		err = cmp.Or(os.Mkdir(source, 0), os.Chmod(source, folder.mode), os.Chown(source, owner, owner),
			unix.Mount(source, folder.target, "", unix.MS_BIND, ""))
	}
	return err
}
