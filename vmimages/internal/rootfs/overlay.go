package rootfs

import (
	"errors"
	"os"
)

// Overlay is a stack of folders in overlayfs's format.
type Overlay struct {
	// Lower lists absolute paths, lowest first.
	Lower []string
	// Upper, if set, is an empty folder that takes the changes. It can then be
	// a lower folder over the same ones.
	Upper string
	// Scratch is where a mount may keep files, on the file system of Upper.
	Scratch string
}

// MakeTop makes the top folder of a layer, as a sandbox's / must be.
func MakeTop(dir string) error {
	return errors.Join(os.Mkdir(dir, 0o755), os.Chown(dir, 0, 0), os.Chmod(dir, 0o755))
}
