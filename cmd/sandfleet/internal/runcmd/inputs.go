package runcmd

import (
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"

	"github.com/sandfleet/sandfleet/schema"
)

// Inputs reads what goes into one request, and stops once that cannot fit.
type Inputs struct{ used int64 }

// Read returns all of r. The name is for the error.
func (in *Inputs) Read(name string, r io.Reader) ([]byte, error) {
	data, err := io.ReadAll(io.LimitReader(r, schema.MaxBodyBytes-in.used+1))
	if err != nil {
		return nil, err
	}
	if in.used += int64(len(data)); in.used > schema.MaxBodyBytes {
		return nil, fmt.Errorf("%s takes the request over %d MiB; upload large files to a session instead", name, schema.MaxBodyBytes>>20)
	}
	return data, nil
}

// ReadFile returns a local file's content.
func (in *Inputs) ReadFile(name string) ([]byte, error) {
	f, err := os.Open(name)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	return in.Read(name, f)
}

// Files returns the files that spec names: a local file or folder, followed by
// =PATH to place it. Otherwise a path beneath the current folder keeps its
// place, and any other its last name.
func (in *Inputs) Files(spec string) ([]schema.InputFile, error) {
	local, remote := spec, ""
	if _, err := os.Stat(spec); err != nil {
		local, remote, _ = strings.Cut(spec, "=")
	}
	info, err := os.Stat(local)
	if err != nil {
		return nil, fmt.Errorf("--file: %w", err)
	}
	if remote == "" {
		if remote = filepath.ToSlash(filepath.Clean(local)); !filepath.IsLocal(local) {
			remote = filepath.Base(local)
		}
	}
	if !info.IsDir() {
		data, err := in.ReadFile(local)
		return []schema.InputFile{{Path: remote, Bytes: data, Mode: modeOf(info)}}, err
	}
	var files []schema.InputFile
	err = fs.WalkDir(os.DirFS(local), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		full := filepath.Join(local, name)
		info, err := os.Stat(full)
		if err != nil || !info.Mode().IsRegular() {
			return fmt.Errorf("--file: %s is not a regular file; move it, or name the others one by one", full)
		}
		data, err := in.ReadFile(full)
		files = append(files, schema.InputFile{Path: path.Join(remote, name), Bytes: data, Mode: modeOf(info)})
		return err
	})
	return files, err
}

// modeOf keeps of a file's permissions what git does: whether it is executable.
func modeOf(info fs.FileInfo) string {
	if info.Mode()&0o100 != 0 {
		return "0755"
	}
	return ""
}
