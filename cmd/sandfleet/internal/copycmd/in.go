// Package copycmd copies files and folders between this machine and a session.
package copycmd

import (
	"cmp"
	"context"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/sandfleet/sandfleet/client"
	"github.com/sandfleet/sandfleet/schema"
)

// parallel is how many files travel at once.
const parallel = 8

// In copies from this machine. It follows from if that is a link, and no link beneath it.
func In(ctx context.Context, s *client.Session, from, to string) error {
	source, err := filepath.EvalSymlinks(from)
	if err != nil {
		return err
	}
	if _, notFolder := s.List(ctx, to); notFolder == nil || strings.HasSuffix(to, "/") {
		to = path.Join(to, filepath.Base(from))
	}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(parallel)
	err = filepath.WalkDir(source, func(name string, entry fs.DirEntry, err error) error {
		beneath, unrelated := filepath.Rel(source, name)
		if err = cmp.Or(err, unrelated, ctx.Err()); err == nil {
			group.Go(func() error { return put(ctx, s, name, path.Join(to, beneath), entry.Type()) })
		}
		return err
	})
	return cmp.Or(group.Wait(), err)
}

func put(ctx context.Context, s *client.Session, name, to string, kind fs.FileMode) error {
	switch kind {
	case fs.ModeDir:
		if entries, err := os.ReadDir(name); err != nil || len(entries) > 0 {
			return err // Its entries make it.
		}
		return shell(ctx, s, `mkdir -p -- "$1"`, to)
	case fs.ModeSymlink:
		target, err := os.Readlink(name)
		if err != nil {
			return err
		}
		return shell(ctx, s, `mkdir -p -- "$1" && ln -sfn -- "$2" "$3"`, path.Dir(to), target, to)
	case 0:
		return putFile(ctx, s, name, to)
	}
	return fmt.Errorf("%q is no file, folder or link, and cannot be copied", name)
}

func putFile(ctx context.Context, s *client.Session, name, to string) error {
	file, err := os.Open(name)
	if err != nil {
		return err
	}
	defer file.Close()
	info, err := file.Stat()
	if err == nil {
		_, err = s.UploadWith(ctx, to, schema.FileOptions{Mode: fmt.Sprintf("%04o", info.Mode().Perm())}, file)
	}
	return err
}

// shell makes what no file call can.
func shell(ctx context.Context, s *client.Session, script string, args ...string) error {
	result, err := s.Run(ctx, schema.Request{Command: []string{"/bin/sh", "-c", script, "sh"}, Args: args, Cwd: "."})
	if err == nil && result.Status != schema.StatusOK {
		return fmt.Errorf("could not make %q: %s %q", args[len(args)-1], result.Status, strings.TrimSpace(result.Stderr))
	}
	return err
}
