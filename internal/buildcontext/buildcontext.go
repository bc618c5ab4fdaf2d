// Package buildcontext packs the folder that a Dockerfile copies from.
package buildcontext

import (
	"archive/tar"
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/moby/patternmatcher"
	"github.com/moby/patternmatcher/ignorefile"

	"github.com/sandfleet/sandfleet/internal/config"
	"github.com/sandfleet/sandfleet/internal/filetree"
)

// IgnoreFile names what a build must not see.
const IgnoreFile = ".dockerignore"

// ParseIgnored returns the patterns in an IgnoreFile.
func ParseIgnored(raw []byte) ([]string, error) {
	text, err := config.DecodeText(raw)
	if err != nil {
		return nil, err
	}
	patterns, err := ignorefile.ReadAll(bytes.NewReader(text))
	if err == nil {
		_, err = patternmatcher.New(patterns)
	}
	return patterns, err
}

// Ignored returns the patterns for a build. As in Docker, a file that
// is named after the Dockerfile takes the place of the folder's.
func Ignored(dir, dockerfile string) ([]string, error) {
	for _, name := range []string{dockerfile + IgnoreFile, filepath.Join(dir, IgnoreFile)} {
		raw, err := os.ReadFile(name)
		if errors.Is(err, fs.ErrNotExist) {
			continue
		}
		if err != nil {
			return nil, err
		}
		patterns, err := ParseIgnored(raw)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", name, err)
		}
		return patterns, nil
	}
	return nil, nil
}

// Pack writes a tar of the files, folders and links in dir that are not ignored, all as
// root's. It follows no link in dir, and refuses too large a folder before it writes anything.
func Pack(to io.Writer, dir string, ignored []string) error {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()
	headers, err := list(root, ignored)
	if err != nil {
		return err
	}
	archive := tar.NewWriter(to)
	for _, h := range headers {
		if err := write(archive, root, h); err != nil {
			return fmt.Errorf("pack %s: %w", filepath.Join(dir, h.Name), err)
		}
	}
	return archive.Close()
}

func list(root *os.Root, ignored []string) (headers []*tar.Header, err error) {
	matcher, err := patternmatcher.New(ignored)
	if err != nil {
		return nil, err
	}
	var size int64
	top := root.Name() + "/" // The slash leads through a link.
	err = filepath.WalkDir(top, func(path string, entry fs.DirEntry, failure error) error {
		name, err := filepath.Rel(top, path)
		if err != nil || name == "." {
			return errors.Join(err, failure)
		}
		switch skip, err := matcher.MatchesOrParentMatches(name); {
		case err != nil:
			return err
		case skip && entry.IsDir() && (failure != nil || !matcher.Exclusions()):
			return fs.SkipDir
		case skip || entry.Type()&^(fs.ModeDir|fs.ModeSymlink) != 0:
			return nil
		case failure != nil:
			return failure
		}
		h, err := describe(root, name, entry)
		if err != nil {
			return err
		}
		if headers, size = append(headers, h), size+h.Size; len(headers) > filetree.MaxEntries || size > filetree.MaxBytes {
			return fmt.Errorf("%s has more than %d files or %d GiB; name some in %s", root.Name(), filetree.MaxEntries, filetree.MaxBytes>>30, IgnoreFile)
		}
		return nil
	})
	return headers, err
}

func describe(root *os.Root, name string, entry fs.DirEntry) (*tar.Header, error) {
	info, err := entry.Info()
	link := ""
	if err == nil && entry.Type() == fs.ModeSymlink {
		link, err = root.Readlink(name)
	}
	if err != nil {
		return nil, err
	}
	h, err := tar.FileInfoHeader(info, link)
	if err != nil {
		return nil, err
	}
	return &tar.Header{Typeflag: h.Typeflag, Name: name, Linkname: link, Size: h.Size, Mode: h.Mode, ModTime: h.ModTime}, nil
}

func write(archive *tar.Writer, root *os.Root, h *tar.Header) error {
	if err := archive.WriteHeader(h); err != nil || h.Typeflag != tar.TypeReg {
		return err
	}
	file, err := root.Open(h.Name)
	if err != nil {
		return err
	}
	defer file.Close()
	n, err := io.Copy(archive, file)
	if errors.Is(err, tar.ErrWriteTooLong) || err == nil && n != h.Size {
		return errors.New("it changed while it was read")
	}
	return err
}
