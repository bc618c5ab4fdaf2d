package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"time"

	"github.com/sandfleet/sandfleet/internal/launch"
	"github.com/sandfleet/sandfleet/schema"
	"github.com/sandfleet/sandfleet/vmimages"
)

// root is the file system of a tier's programs, so that its baselines run the
// same interpreter with the same libraries.
type root struct {
	name, python string
	// image is the unpacked image, and chroot a view of it with /dev, /proc and
	// the scratch folder mounted. Both are empty for the host's own root.
	image, chroot string
	// scratch is a writable folder, which programs see as inside.
	scratch, inside string
}

func (b *bench) rootOf(ctx context.Context, tier schema.Tier) (r *root, err error) {
	scratch := b.launcher.Path("scratch")
	if err := os.MkdirAll(scratch, 0o755); err != nil {
		return nil, err
	}
	made := &b.imageRoot
	if tier == schema.TierProcess {
		made = &b.hostRoot
	}
	if *made != nil {
		return *made, nil
	}
	if tier == schema.TierProcess {
		r = &root{name: "host", python: b.python, scratch: scratch, inside: scratch}
	} else if r, err = b.mountImage(ctx, b.image, scratch); err != nil {
		return nil, fmt.Errorf("image %s: %w", b.image, err)
	}
	if err := r.makeEnvironments(ctx); err != nil {
		return nil, err
	}
	*made = r
	return r, nil
}

// mountImage keeps its mounts in a namespace of their own, so that they end
// with the benchmark, and a baseline pays for no more than a chroot.
func (b *bench) mountImage(ctx context.Context, name, scratch string) (*root, error) {
	if os.Geteuid() != 0 {
		return nil, errors.New("its baselines need root; run as root, or with --tiers process")
	}
	store, err := vmimages.OpenStore()
	if err != nil {
		return nil, err
	}
	image, err := store.Get(name)
	if err != nil {
		return nil, err
	}
	dir, err := store.Root(ctx, image)
	if err != nil {
		return nil, err
	}
	const script = `mount --bind "$1" "$1" && mount -o remount,bind,ro "$1" &&
		mount --rbind /dev "$1/dev" && mount --rbind /proc "$1/proc" && mount --bind "$2" "$1/tmp" &&
		echo mounted && exec sleep infinity`
	command := exec.Command("sh", "-c", script, "sh", dir, scratch)
	command.SysProcAttr = &syscall.SysProcAttr{Unshareflags: syscall.CLONE_NEWNS}
	holder, err := b.launcher.Start("image-"+name, command)
	if err != nil {
		return nil, err
	}
	err = launch.Await(ctx, "its mounts", time.Minute, func(context.Context) error {
		if strings.HasSuffix(holder.Log(), "mounted\n") {
			return nil
		}
		return errors.Join(holder.Err(), errors.New("not mounted"))
	})
	if err != nil {
		return nil, err
	}
	return &root{
		name: "image", python: image.Manifest.Languages[schema.Python],
		image: dir, chroot: fmt.Sprintf("/proc/%d/root%s", holder.PID(), dir),
		scratch: scratch, inside: "/tmp",
	}, nil
}

// env gives a baseline its best start: one BLAS thread, as in a sandbox, no
// search for a display, and a home that keeps matplotlib's font cache.
func (r *root) env() []string {
	return []string{
		"PATH=/usr/local/bin:/usr/bin:/bin", "LANG=C.UTF-8", "OPENBLAS_NUM_THREADS=1", "MPLBACKEND=Agg", "HOME=" + r.inside,
	}
}
