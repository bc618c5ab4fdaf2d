package vmimages

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/containerd/containerd/v2/pkg/archive"
	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/sandfleet/sandfleet/vmimages/internal/rootfs"
)

// extend returns the image that change makes of from, with the variables and languages of m.
// A nil change leaves the files as they are.
func (in installation) extend(ctx context.Context, from Image, m Manifest, change func(chroot) error) (content, error) {
	layer, settings := filepath.Join(in.dir, "layer.tar"), v1.Config{Env: m.Env, WorkingDir: from.Manifest.WorkDir, Labels: languageLabels(m.Definitions)}
	if change == nil {
		return in.store.contentOver(from, settings)
	}
	if err := in.writeChange(ctx, from, layer, change); err != nil {
		return content{}, err
	}
	if !in.keepsOwners {
		return tarContent([]string{layer}, nil, settings)
	}
	return in.store.contentOver(from, settings, layer)
}

// contentOver describes the image that has the layers of from, and then those tar files.
func (s *Store) contentOver(from Image, settings v1.Config, added ...string) (content, error) {
	config, err := s.config(from.ID)
	if err != nil {
		return content{}, err
	}
	var paths []string
	for _, diffID := range config.RootFS.DiffIDs {
		paths = append(paths, blobPath(s.Layout(from), diffID))
	}
	return tarContent(append(paths, added...), config.RootFS.DiffIDs, settings)
}

// writeChange writes a tar file: of what change does to from if the store keeps
// owners, and otherwise of the whole tree afterwards.
func (in installation) writeChange(ctx context.Context, from Image, target string, change func(chroot) error) error {
	dir, err := os.MkdirTemp(in.dir, "change-")
	if err != nil {
		return err
	}
	files, tmp := filepath.Join(dir, "files"), filepath.Join(dir, "tmp")
	if err := errors.Join(os.Mkdir(tmp, 0o700), os.Chmod(tmp, fs.ModeSticky|0o777)); err != nil {
		return err
	}
	changeAt := func(root string) error {
		return change(chroot{rootfs.Tree{Dir: root, KeepOwners: in.keepsOwners}, tmp})
	}
	if !in.keepsOwners {
		if err := errors.Join(os.Mkdir(files, 0o755), in.store.unpack(ctx, from.ID, files)); err != nil {
			return err
		}
		if err := changeAt(files); err != nil {
			return err
		}
		return in.pack(target, func(w io.Writer) error { return archive.WriteDiff(ctx, w, "", files) })
	}
	overlay := rootfs.Overlay{Upper: files, Scratch: dir}
	overlay.Lower, err = in.store.stack(ctx, from.ID)
	if err := errors.Join(err, rootfs.MakeTop(files)); err != nil {
		return err
	}
	if err := overlay.Mount(changeAt); err != nil {
		return err
	}
	return in.pack(target, func(w io.Writer) error { return overlay.Pack(ctx, w) })
}

func (in installation) pack(target string, write func(io.Writer) error) error {
	file, err := os.Create(target)
	if err != nil {
		return err
	}
	in.store.sayf("Packing the files")
	return errors.Join(write(file), file.Close())
}
