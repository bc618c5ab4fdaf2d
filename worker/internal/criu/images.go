package criu

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/sandfleet/sandfleet/internal/snapshot"
	"github.com/sandfleet/sandfleet/worker/internal/ids"
	"github.com/sandfleet/sandfleet/worker/internal/sandbox"
)

// A snapshot has the state as JSON, a part for each image of pages, and the other images in one tar.
const statePart, imagesPart, pagesPrefix = "criu-state", "criu-images", "criu-"

// Pages are cut after about one in cutEvery, picked by content, so that a new page moves no later cut.
const pageBytes, cutEvery, longestCut = 4096, 64, 1 << 20

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

func store(ctx context.Context, dir string, saved state, to snapshot.Sink) error {
	saved.Pages, _ = fs.Glob(os.DirFS(dir), "pages-*.img")
	for _, name := range saved.Pages {
		if err := storePages(ctx, filepath.Join(dir, name), to.Part(pagesPart(name))); err != nil {
			return err
		}
	}
	encoded, err := json.Marshal(saved)
	if err := cmp.Or(err, os.Remove(filepath.Join(dir, logFile))); err != nil {
		return err
	}
	if err := to.Put(ctx, statePart, bytes.NewReader(encoded)); err != nil {
		return err
	}
	return sandbox.PutFolder(ctx, to, imagesPart, dir)
}

func pagesPart(image string) string { return pagesPrefix + image[:len(image)-len(filepath.Ext(image))] }

// storePages moves an image to a part.
func storePages(ctx context.Context, path string, to snapshot.PartWriter) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	cuts := bufio.NewScanner(file)
	cuts.Buffer(make([]byte, 2*longestCut), 2*longestCut)
	cuts.Split(cutPages)
	for cuts.Scan() {
		if _, err := to.Add(ctx, cuts.Bytes()); err != nil {
			return err
		}
	}
	return cmp.Or(cuts.Err(), os.Remove(path))
}

func cutPages(data []byte, last bool) (int, []byte, error) {
	for end := pageBytes; end <= len(data); end += pageBytes {
		// The least length keeps a run of equal pages from being cut at each.
		if end == longestCut || end >= cutEvery/4*pageBytes && crc32.Checksum(data[end-pageBytes:end], castagnoli)%cutEvery == 0 {
			return end, data[:end], nil
		}
	}
	if last && len(data) > 0 {
		return len(data), data, nil
	}
	return 0, nil, nil
}

func readState(ctx context.Context, from snapshot.Source) (saved state, err error) {
	part, err := from.Open(ctx, statePart)
	if err != nil {
		return saved, err
	}
	defer part.Close()
	return saved, json.NewDecoder(part).Decode(&saved)
}

// fetch fills dir with the images, for a sandbox whose range of ids starts at firstID. The
// pages stay in the cache: it returns where, by the empty file that each is to be mounted on.
// CRIU reads them all with the sandbox's rights, so only the folders above keep them private.
func fetch(ctx context.Context, from snapshot.Source, saved state, dir string, firstID int) (pages map[string]string, release func(), err error) {
	var releases []func()
	release = func() {
		for _, release := range releases {
			release()
		}
	}
	if err := sandbox.GetFolder(ctx, from, imagesPart, dir); err != nil {
		return nil, release, err
	}
	pages = map[string]string{}
	for _, name := range saved.Pages {
		path, done, err := from.File(ctx, pagesPart(name))
		if err != nil {
			return nil, release, err
		}
		target := filepath.Join(dir, filepath.Base(name))
		releases, pages[target] = append(releases, done), path
		if err := cmp.Or(os.Chmod(path, 0o644), os.WriteFile(target, nil, 0o600)); err != nil {
			return nil, release, err
		}
	}
	return pages, release, cmp.Or(remap(dir, firstID), sandbox.OpenToAll(dir))
}

// remap rewrites the image of the user namespace, the only one that holds the host's ids.
// It is two magic numbers, a length, and a message with one extent for users and one for groups.
func remap(dir string, firstID int) error {
	const magicBytes = 8
	found, _ := filepath.Glob(filepath.Join(dir, "userns-*.img"))
	if len(found) != 1 {
		return errors.New("the snapshot has no user namespace")
	}
	image, err := os.ReadFile(found[0])
	if err != nil || len(image) < magicBytes {
		return fmt.Errorf("read the snapshot's user namespace: %w", cmp.Or(err, io.ErrUnexpectedEOF))
	}
	var extent, message []byte
	for i, value := range []int{0, firstID + ids.Root, ids.Count} {
		extent = protowire.AppendVarint(protowire.AppendTag(extent, protowire.Number(i+1), protowire.VarintType), uint64(value))
	}
	for _, field := range []protowire.Number{1, 2} {
		message = protowire.AppendBytes(protowire.AppendTag(message, field, protowire.BytesType), extent)
	}
	return os.WriteFile(found[0], append(binary.NativeEndian.AppendUint32(image[:magicBytes], uint32(len(message))), message...), 0o644)
}
