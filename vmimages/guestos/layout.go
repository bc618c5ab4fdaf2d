package guestos

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/sandfleet/sandfleet/vmimages"
)

// LayoutPrefix starts the key of each layout in a store.
const LayoutPrefix = "layout-v1-"

// Layout returns a digest of which file lies in which block of the image's Disk.
// Two hosts never make the same bytes, since a disk has times and a random id. But if
// their layouts are equal, a guest that has one disk mounted can go on with the other.
func Layout(ctx context.Context, store *vmimages.Store, image vmimages.Image) (string, error) {
	path, err := Disk(ctx, store, image)
	if err != nil {
		return "", err
	}
	disk, err := openExt4(path)
	if err != nil {
		return "", err
	}
	defer disk.Close()
	key := fmt.Sprintf("%s%s-%x", LayoutPrefix, strings.TrimPrefix(image.Digest, "sha256:"), disk.uuid)
	dir, err := store.Derive(ctx, key, func(dir string) error { return disk.noteLayout(ctx, dir) })
	if err != nil {
		return "", fmt.Errorf("layout of image %s: %w", image.Name, err)
	}
	return notedLayout(dir)
}

const layoutFile = "digest"

func (e *ext4) noteLayout(ctx context.Context, dir string) error {
	digest, err := e.layout(ctx)
	return errors.Join(err, os.WriteFile(filepath.Join(dir, layoutFile), []byte(digest), 0o644))
}

func notedLayout(dir string) (string, error) {
	digest, err := os.ReadFile(filepath.Join(dir, layoutFile))
	return string(digest), err
}

// ext4 is a disk that format made. The offsets below are those of the kernel's
// Documentation/filesystems/ext4.
type ext4 struct {
	*os.File
	uuid                                []byte
	blocks, groupBlocks, groupInodes    int64
	inodeBytes, descriptorBytes, groups int64
}

func u16(from []byte) int64 { return int64(binary.LittleEndian.Uint16(from)) }
func u32(from []byte) int64 { return int64(binary.LittleEndian.Uint32(from)) }

func blocksFor(size int64) int64 { return (size + blockBytes - 1) / blockBytes }

func openExt4(path string) (*ext4, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	super := make([]byte, 1024)
	_, err = file.ReadAt(super, 1024)
	e := &ext4{
		File: file, uuid: super[0x68:0x78], blocks: u32(super[0x04:]), groupBlocks: u32(super[0x20:]),
		groupInodes: u32(super[0x28:]), inodeBytes: u16(super[0x58:]), descriptorBytes: max(u16(super[0xfe:]), 32),
	}
	if err != nil || u16(super[0x38:]) != 0xef53 || e.groupBlocks == 0 || e.inodeBytes < 128 {
		return nil, errors.Join(fmt.Errorf("%s is damaged: delete its folder", path), err, file.Close())
	}
	e.groups = (e.blocks + e.groupBlocks - 1) / e.groupBlocks
	return e, nil
}

type blockKind int

const (
	// bookkeeping is what a kernel that has the disk mounted read-only never reads again.
	bookkeeping blockKind = iota + 1
	inodes
)

// kinds maps each block that does not hold contents.
func (e *ext4) kinds() (map[int64]blockKind, error) {
	descriptors := make([]byte, e.groups*e.descriptorBytes)
	if _, err := e.ReadAt(descriptors, blockBytes); err != nil {
		return nil, err
	}
	kinds := map[int64]blockKind{}
	mark := func(first, count int64, kind blockKind) {
		for n := range count {
			kinds[first+n] = kind
		}
	}
	for group := range e.groups {
		if hasSuperblock(group) {
			mark(group*e.groupBlocks, 1+blocksFor(int64(len(descriptors))), bookkeeping)
		}
		descriptor := descriptors[group*e.descriptorBytes:]
		mark(u32(descriptor[0x0:]), 1, bookkeeping) // the bitmap of blocks
		mark(u32(descriptor[0x4:]), 1, bookkeeping) // the bitmap of inodes
		mark(u32(descriptor[0x8:]), blocksFor(e.groupInodes*e.inodeBytes), inodes)
	}
	return kinds, nil
}

func hasSuperblock(group int64) bool {
	for _, base := range []int64{3, 5, 7} {
		for power := int64(1); power <= group; power *= base {
			if power == group {
				return true
			}
		}
	}
	return group == 0
}

// layout leaves out empty blocks, so the room to spare at the end does not count.
func (e *ext4) layout(ctx context.Context) (string, error) {
	kinds, err := e.kinds()
	if err != nil {
		return "", err
	}
	hash, in := sha256.New(), bufio.NewReaderSize(io.NewSectionReader(e, 0, e.blocks*blockBytes), 1<<20)
	block, empty := make([]byte, blockBytes), make([]byte, blockBytes)
	for n := range e.blocks {
		if _, err := io.ReadFull(in, block); err != nil || ctx.Err() != nil {
			return "", cmp.Or(err, ctx.Err())
		}
		if kinds[n] == inodes {
			e.clearTimes(block)
		}
		if kinds[n] != bookkeeping && !bytes.Equal(block, empty) {
			hash.Write(binary.LittleEndian.AppendUint64(nil, uint64(n)))
			hash.Write(block)
		}
	}
	return fmt.Sprintf("%x", hash.Sum(nil)), nil
}

func (e *ext4) clearTimes(table []byte) {
	for ; len(table) > 0; table = table[e.inodeBytes:] {
		clear(table[0x08:0x14])
		if e.inodeBytes > 128 {
			clear(table[0x84:0x98])
		}
	}
}
