package vmimages

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/sandfleet/sandfleet/schema"
	"github.com/sandfleet/sandfleet/vmimages/internal/rootfs"
)

const defaultPath = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

var modulePattern = regexp.MustCompile(`^[A-Za-z_]\w*(\.\w+)*$`)

var userVariable = regexp.MustCompile(`^(HOME|USER|LOGNAME|HOSTNAME)=`)

// interpreters lists the commands that run each language, best first.
var interpreters = map[schema.Language][]string{
	schema.Python:     {"python3", "python"},
	schema.Bash:       {"bash"},
	schema.JavaScript: {"node", "nodejs"},
}

// install stores c, and only then points name at it.
func (s *Store) install(ctx context.Context, name string, c content, rec record) (Image, error) {
	isNew := !exists(s.derived(layoutKey(c.id())))
	rec, err := s.admit(ctx, c, rec)
	if err == nil {
		return rec.image(name), s.write(name, rec)
	}
	if isNew {
		err = errors.Join(err, s.discard(rootKey(c.id())), s.discard(layoutKey(c.id())))
	}
	return Image{}, err
}

// admit stores c and its root, and completes rec from what they hold.
func (s *Store) admit(ctx context.Context, c content, rec record) (record, error) {
	config, err := v1.ParseConfigFile(bytes.NewReader(c.config))
	if err != nil {
		return rec, fmt.Errorf("read the image's configuration: %w", err)
	}
	if config.OS != hostPlatform.OS || config.Architecture != hostPlatform.Architecture {
		return rec, fmt.Errorf("the image is for %s/%s; this host needs one for %s", config.OS, config.Architecture, hostPlatform)
	}
	if err := s.keep(ctx, c, config); err != nil {
		return rec, err
	}
	rec.ID = c.id()
	root, err := s.unpacked(ctx, rec.ID)
	if err != nil {
		return rec, err
	}
	// The user that an image was made for is not the one that runs it here.
	rec.Manifest.Env = slices.DeleteFunc(config.Config.Env, userVariable.MatchString)
	if rec.Manifest.Preload == nil {
		rec.Manifest.Preload = findPreload(root)
	}
	rec.Manifest.Languages, err = findLanguages(root, rec.Manifest.Env)
	return rec, err
}

// findPreload returns those of the data image's modules that root has too.
func findPreload(root string) []string {
	installed := map[string]bool{}
	_ = filepath.WalkDir(root, func(file string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.IsDir() || !strings.HasSuffix(filepath.Dir(file), "-packages") {
			return nil // a folder that cannot be read holds nothing to preload
		}
		installed[entry.Name()] = true
		return fs.SkipDir
	})
	return slices.DeleteFunc(slices.Clone(presets["data"].Preload), func(module string) bool {
		top, _, _ := strings.Cut(module, ".")
		return !installed[top]
	})
}

// findLanguages looks for each interpreter as the image's own shell would.
func findLanguages(root string, env []string) (map[schema.Language]string, error) {
	tree, err := rootfs.Open(root)
	if err != nil {
		return nil, err
	}
	defer tree.Close()
	search := defaultPath
	for _, setting := range env {
		if value, ok := strings.CutPrefix(setting, "PATH="); ok {
			search = value + ":" + defaultPath
		}
	}
	found := map[schema.Language]string{}
	for language, commands := range interpreters {
		if file := lookPath(tree, search, commands); file != "" {
			found[language] = file
		}
	}
	if found[schema.Python] == "" {
		return nil, errors.New("the image has no python3 on its PATH; every image needs one, since programs of all languages are started from it")
	}
	return found, nil
}

func lookPath(tree *rootfs.Tree, search string, commands []string) string {
	for _, command := range commands {
		for dir := range strings.SplitSeq(search, ":") {
			if file := path.Join(dir, command); path.IsAbs(file) && tree.Executable(file) {
				return file
			}
		}
	}
	return ""
}

func checkPreload(modules []string) error {
	for _, module := range modules {
		if !modulePattern.MatchString(module) {
			return fmt.Errorf("cannot preload %q: give the name that `import` takes, such as matplotlib.pyplot", module)
		}
	}
	return nil
}
