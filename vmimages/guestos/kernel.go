// Package guestos makes what a virtual machine boots: a kernel from Debian's
// package, an initramfs around a program, and a disk from an image. It also
// holds that program's first steps as init.
package guestos

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"

	"github.com/klauspost/compress/zstd"

	"github.com/sandfleet/sandfleet/vmimages"
)

// kernelDebVariable names a package file to use in place of a download.
const kernelDebVariable = "SANDFLEET_KERNEL_DEB"

// Kernel is an unpacked guest kernel.
type Kernel struct {
	// Path is the uncompressed kernel, which either VMM can load.
	Path string
	// Release identifies the build, as uname would.
	Release string

	modules string
}

// OpenKernel returns the store's guest kernel. The first call downloads it from
// Debian, unless $SANDFLEET_KERNEL_DEB names a package file.
func OpenKernel(ctx context.Context, store *vmimages.Store) (Kernel, error) {
	key, deb := "kernel-v1-"+runtime.GOARCH, os.Getenv(kernelDebVariable)
	if deb != "" {
		key += "-" + filepath.Base(deb)
	}
	dir, err := store.Derive(ctx, key, func(dir string) error {
		say(store, "Installing the guest kernel")
		return unpackKernel(ctx, deb, dir)
	})
	if err != nil {
		return Kernel{}, fmt.Errorf("guest kernel: %w", err)
	}
	modules, err := onlyMatch(dir, "modules/*")
	if err != nil {
		return Kernel{}, fmt.Errorf("guest kernel: %w", err)
	}
	return Kernel{Path: filepath.Join(dir, "vmlinux"), Release: filepath.Base(modules), modules: modules}, nil
}

func unpackKernel(ctx context.Context, deb, dir string) (err error) {
	work := filepath.Join(dir, "work")
	if err := os.Mkdir(work, 0o755); err != nil {
		return err
	}
	defer os.RemoveAll(work)
	if deb == "" {
		if deb, err = downloadKernel(ctx, work); err != nil {
			return fmt.Errorf("%w; or set %s to a Debian cloud kernel package", err, kernelDebVariable)
		}
	}
	if _, err := (tool{Package: "dpkg"}).run(ctx, "dpkg-deb", "--extract", deb, work); err != nil {
		return err
	}
	modules, err := onlyMatch(work, "lib/modules")
	if err != nil {
		modules = filepath.Join(work, "usr/lib/modules")
	}
	if err := os.Rename(modules, filepath.Join(dir, "modules")); err != nil {
		return fmt.Errorf("%s is not a kernel package: %w", deb, err)
	}
	packed, err := onlyMatch(work, "boot/vmlinuz-*")
	if err != nil {
		return err
	}
	image, err := os.ReadFile(packed)
	if err == nil && runtime.GOARCH == "amd64" {
		image, err = unpackBzImage(image)
	}
	if err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(dir, "vmlinux"), image, 0o644)
}

// unpackBzImage returns the ELF kernel inside a bzImage. The offsets are those
// of the x86 boot protocol.
func unpackBzImage(image []byte) ([]byte, error) {
	const setupSectors, magic, payloadOffset, payloadLength, sizeTrailer = 0x1f1, 0x202, 0x248, 0x24c, 4
	if len(image) < payloadLength+4 || !bytes.HasPrefix(image[magic:], []byte("HdrS")) {
		return nil, errors.New("the kernel is not a bzImage")
	}
	start := (int(image[setupSectors])+1)*512 + int(binary.LittleEndian.Uint32(image[payloadOffset:]))
	end := start + int(binary.LittleEndian.Uint32(image[payloadLength:])) - sizeTrailer
	if end < start || end > len(image) {
		return nil, errors.New("the kernel is cut short")
	}
	decoder, err := zstd.NewReader(nil)
	if err != nil {
		return nil, err
	}
	defer decoder.Close()
	kernel, err := decoder.DecodeAll(image[start:end], nil)
	if err != nil {
		return nil, fmt.Errorf("the kernel must be compressed with zstd, as Debian's 6.12 is: %w", err)
	}
	return kernel, nil
}

// onlyMatch returns the one path below dir that matches pattern.
func onlyMatch(dir, pattern string) (string, error) {
	matches, err := fs.Glob(os.DirFS(dir), pattern)
	if err != nil || len(matches) != 1 {
		return "", fmt.Errorf("want one %s in %s, found %d", pattern, dir, len(matches))
	}
	return filepath.Join(dir, matches[0]), nil
}

func say(store *vmimages.Store, step string) {
	if store.Progress != nil {
		fmt.Fprintln(store.Progress, step)
	}
}
