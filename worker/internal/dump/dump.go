// Package dump moves the folder in which CRIU or runsc has written a sandbox's memory to
// and from a snapshot. Each file of pages is a part, and the rest is one tar, in which those are empty.
package dump

import (
	"bufio"
	"cmp"
	"context"
	"hash/crc32"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/sandfleet/sandfleet/internal/snapshot"
	"github.com/sandfleet/sandfleet/worker/internal/sandbox"
)

const folderPart, pagesPattern = "dump", "pages*.img"

// Pages are cut after about one in cutEvery, picked by content, so that a new page moves no later cut.
const pageBytes, cutEvery, longestCut = 4096, 64, 1 << 20

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

func pagesPart(file string) string { return folderPart + "-" + strings.TrimSuffix(file, ".img") }

// Put stores dir, and empties its largest files as it goes.
func Put(ctx context.Context, dir string, to snapshot.Sink) error {
	files, _ := fs.Glob(os.DirFS(dir), pagesPattern)
	for _, file := range files {
		if err := storePages(ctx, filepath.Join(dir, file), to.Part(pagesPart(file))); err != nil {
			return err
		}
	}
	return sandbox.PutFolder(ctx, to, folderPart, dir)
}

// Get fills dir. The pages stay in the cache until release, which is due even after an
// error: it returns where, by the empty file in dir that each is to stand in for.
func Get(ctx context.Context, from snapshot.Source, dir string) (pages map[string]string, release func(), err error) {
	var releases []func()
	release = func() {
		for _, release := range releases {
			release()
		}
	}
	if err := sandbox.GetFolder(ctx, from, folderPart, dir); err != nil {
		return nil, release, err
	}
	pages = map[string]string{}
	files, _ := fs.Glob(os.DirFS(dir), pagesPattern)
	for _, file := range files {
		path, done, err := from.File(ctx, pagesPart(file))
		if err != nil {
			return nil, release, err
		}
		releases, pages[filepath.Join(dir, file)] = append(releases, done), path
	}
	return pages, release, nil
}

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
	return cmp.Or(cuts.Err(), os.Truncate(path, 0))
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
