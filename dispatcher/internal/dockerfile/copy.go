package dockerfile

import (
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/moby/buildkit/frontend/dockerfile/instructions"
	"github.com/moby/patternmatcher"
	mode "github.com/tonistiigi/dchapes-mode"
)

// Copy is a COPY or an ADD.
type Copy struct {
	From Source `json:"-"`
	// Patterns name files or folders under the top of From, and may have wildcards.
	Patterns []string
	// Texts are the files that heredocs spell out.
	Texts []Text
	// Exclude is written as the lines of a .dockerignore are.
	Exclude []string
	// To is absolute. IntoFolder says that it is a folder even if it does not exist yet.
	To         string
	IntoFolder bool
	// Parents keeps the folders above each match.
	Parents bool
	// Unpack has an archive give its contents.
	Unpack bool
	// Owner is written as Run.User is.
	Owner string
	// Chmod returns the mode that a file gets. With none, it keeps its own. Mode is the same as text.
	Chmod func(fs.FileMode) fs.FileMode `json:"-"`
	Mode  string
}

// Text is a file's name and contents.
type Text struct {
	Name, Contents string
}

var errRemote = errors.New("ADD from a URL or a Git repository is not supported; use RUN with curl or git, and a network profile")

func onlyLocal(sources []string) error {
	for _, source := range sources {
		if strings.Contains(source, "://") || strings.HasPrefix(source, "git@") {
			return errRemote
		}
	}
	return nil
}

func (s *scope) add(c *instructions.AddCommand) (*Copy, error) {
	if err := onlyLocal(c.SourcePaths); err != nil {
		return nil, err
	}
	step, err := s.copy(&instructions.CopyCommand{SourcesAndDest: c.SourcesAndDest, Chown: c.Chown, Chmod: c.Chmod, ExcludePatterns: c.ExcludePatterns})
	if err == nil {
		step.Unpack = c.Unpack == nil || *c.Unpack
	}
	return step, err
}

// copy ignores --link, which only lets BuildKit cache more.
func (s *scope) copy(c *instructions.CopyCommand) (*Copy, error) {
	if err := c.ExpandRaw(s.expandText); err != nil {
		return nil, err
	}
	if _, err := patternmatcher.New(c.ExcludePatterns); err != nil {
		return nil, fmt.Errorf("--exclude: %w", err)
	}
	step := &Copy{Patterns: c.SourcePaths, Exclude: c.ExcludePatterns, To: s.absolute(c.DestPath), Parents: c.Parents, Owner: c.Chown, Mode: c.Chmod}
	step.IntoFolder = strings.HasSuffix(c.DestPath, "/") || path.Base(c.DestPath) == "." || c.Parents
	for _, doc := range c.SourceContents {
		step.Texts = append(step.Texts, Text{Name: doc.Path, Contents: doc.Data})
	}
	if c.Parents && slices.ContainsFunc(step.Patterns, func(pattern string) bool { return strings.Contains(pattern, "**") }) {
		return nil, errors.New("COPY --parents with ** is not supported; give a pattern for each depth")
	}
	var err error
	if step.Chmod, err = chmod(c.Chmod); err != nil {
		return nil, fmt.Errorf("--chmod=%s is neither octal nor a change such as u+x", c.Chmod)
	}
	step.From, err = s.planner.source(c.From, s.number)
	return step, err
}

func chmod(change string) (func(fs.FileMode) fs.FileMode, error) {
	if change == "" {
		return nil, nil
	}
	if _, err := strconv.ParseUint(change, 8, 12); errors.Is(err, strconv.ErrRange) {
		return nil, err
	}
	set, err := mode.ParseWithUmask(change, 0)
	return set.Apply, err
}
