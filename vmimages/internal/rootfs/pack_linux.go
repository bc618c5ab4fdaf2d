package rootfs

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"path/filepath"

	"github.com/containerd/containerd/v2/pkg/archive"
	continuity "github.com/containerd/continuity/fs"
	"golang.org/x/sys/unix"
)

// opaqueAttribute marks a folder that hides those beneath it.
const opaqueAttribute = "trusted.overlay.opaque"

// Pack writes the changes that Upper took, as the tar of an OCI layer.
func (o Overlay) Pack(ctx context.Context, w io.Writer) error {
	changes := archive.NewChangeWriter(w, o.Upper)
	err := filepath.Walk(o.Upper, func(path string, info fs.FileInfo, err error) error {
		if err := errors.Join(err, ctx.Err()); err != nil || path == o.Upper {
			return err
		}
		name := path[len(o.Upper):]
		if info.Mode()&fs.ModeCharDevice != 0 { // a whiteout, or a device that Apply would drop
			return changes.HandleChange(continuity.ChangeKindDelete, name, nil, nil)
		}
		if err := changes.HandleChange(continuity.ChangeKindAdd, name, info, nil); err != nil || !isOpaque(path) {
			return err
		}
		return changes.HandleChange(continuity.ChangeKindDelete, filepath.Join(name, opaqueWhiteout[len(whiteoutPrefix):]), nil, nil)
	})
	return errors.Join(err, changes.Close())
}

func isOpaque(path string) bool {
	var value [1]byte
	_, err := unix.Lgetxattr(path, opaqueAttribute, value[:])
	return err == nil && value[0] == 'y'
}
