package build

import (
	"archive/tar"
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/sandfleet/sandfleet/dispatcher/internal/dockerfile"
	"github.com/sandfleet/sandfleet/internal/imagestore"
	"github.com/sandfleet/sandfleet/internal/session"
)

// Every sandbox has some folders, an account and a rule for sudo, whatever its image. This file keeps
// those out of a Dockerfile's way, and out of its layers.

const (
	sudoRule         = "etc/sudoers.d/sandfleet"
	home             = "home/user"
	mostAccountBytes = 4 << 20
)

type furnishing struct {
	mode  int64
	owner int
}

var furnished = map[string]furnishing{
	"dev": {0o755, 0}, "etc": {0o755, 0}, "etc/sudoers.d": {0o755, 0}, "home": {0o755, 0}, home: {0o755, 1000},
	"proc": {0o755, 0}, "run": {0o755, 0}, "run/sandfleet": {0o755, 0}, "sys": {0o755, 0}, "tmp": {0o1777, 0},
}

var (
	addsUser    = regexp.MustCompile(`\b(useradd|adduser|groupadd|addgroup)\b[^;&|\n]*([\s="']|\s-[ug])(1000|user)([\s"';&|)]|$)`)
	deletesUser = regexp.MustCompile(`\b(userdel|deluser)( +-\S+)* +user([\s;&|)]|$)`)
)

// dropsUser reports whether a RUN deletes the sandbox's account by itself.
func dropsUser(run *dockerfile.Run) bool { return deletesUser.MatchString(textOf(run)) }

func textOf(run *dockerfile.Run) string {
	return strings.ReplaceAll(strings.Join(run.Args, " ")+"\n"+run.Script, "\\\n", " ")
}

// wantsUser reports whether a RUN makes an account with the name or the id of the sandbox's own.
func wantsUser(run *dockerfile.Run) bool {
	return addsUser.MatchString(os.Expand(textOf(run), func(variable string) string {
		name, fallback, _ := strings.Cut(variable, ":-")
		value := cmp.Or(run.Env[name], fallback)
		return value[:min(len(value), len("user")+1)] // no more can match
	}))
}

// ownUser returns the line for `user` in one of the base's own account files, if it has one.
func (r *stageRun) ownUser(ctx context.Context, name string) (string, error) {
	files, err := r.files(ctx, r.from)
	if err != nil || files.IsFolder(name) {
		return "", err
	}
	file, err := files.Open(ctx, name)
	if errors.Is(err, fs.ErrNotExist) {
		return "", nil
	} else if err != nil {
		return "", err
	}
	defer file.Close()
	text, err := io.ReadAll(io.LimitReader(file, mostAccountBytes))
	for line := range strings.SplitSeq(string(text), "\n") {
		if strings.HasPrefix(line, "user:") {
			return line + "\n", err
		}
	}
	return "", err
}

// withoutPlatform drops the sandbox's folders unless a step has changed or filled them, and all else that it added.
func (r *stageRun) withoutPlatform(ctx context.Context) imagestore.Editor {
	dropped := map[string]*imagestore.Edit{}
	return func(h *tar.Header, content io.Reader) (*imagestore.Edit, error) {
		name := path.Clean(h.Name)
		usual, isFurnished := furnished[name]
		switch {
		case name == sudoRule:
			return &imagestore.Edit{}, nil
		case isFurnished && h.Typeflag == tar.TypeDir && usual == (furnishing{h.Mode, h.Uid}) && (name != home || !r.userFreed):
			dropped[name] = &imagestore.Edit{}
			return dropped[name], nil
		}
		for folder, edit := range dropped {
			edit.Withdrawn = edit.Withdrawn || strings.HasPrefix(name, folder+"/")
		}
		// The tools that change an account file keep a copy, under its name and a hyphen.
		name = strings.TrimSuffix(name, "-")
		if r.userFreed || h.Typeflag != tar.TypeReg || h.Size > mostAccountBytes || !slices.Contains(session.AccountFiles, name) {
			return nil, nil
		}
		text, err1 := io.ReadAll(content)
		own, err2 := r.ownUser(ctx, name)
		if err := cmp.Or(err1, err2); err != nil {
			return nil, err
		}
		return rewritten(*h, session.ReplaceUser(string(text), own))
	}
}

func rewritten(h tar.Header, text string) (*imagestore.Edit, error) {
	var entry bytes.Buffer
	archive := tar.NewWriter(&entry)
	h.Size = int64(len(text))
	err := archive.WriteHeader(&h)
	if err == nil {
		_, err = io.WriteString(archive, text)
	}
	err = cmp.Or(err, archive.Flush())
	return &imagestore.Edit{With: entry.Bytes()}, err
}
