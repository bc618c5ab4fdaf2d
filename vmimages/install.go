package vmimages

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"path"
	"regexp"
	"runtime"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/sandfleet/sandfleet/schema"
	"github.com/sandfleet/sandfleet/vmimages/internal/rootfs"
)

const defaultPath = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

var modulePattern = regexp.MustCompile(`^[\pL_][\pL\pN_]*(\.[\pL_][\pL\pN_]*)*$`)

// interpreters lists the commands that run each language, best first.
var interpreters = map[schema.Language][]string{
	schema.Python:     {"python3", "python"},
	schema.Bash:       {"bash"},
	schema.JavaScript: {"node", "nodejs"},
}

// install stores c and its root, completes rec, and only then points name at it.
func (s *Store) install(ctx context.Context, name string, c content, rec record) (Image, error) {
	config, err := v1.ParseConfigFile(bytes.NewReader(c.config))
	if err != nil {
		return Image{}, fmt.Errorf("read the image's configuration: %w", err)
	}
	if config.OS != "linux" || config.Architecture != runtime.GOARCH {
		return Image{}, fmt.Errorf("the image is for %s/%s; this host needs one for linux/%s", config.OS, config.Architecture, runtime.GOARCH)
	}
	if rec.ID, err = s.keep(ctx, c, config); err != nil {
		return Image{}, err
	}
	rec.Manifest.Env = config.Config.Env
	return s.name(ctx, name, rec)
}

// name points name at content that is already stored.
func (s *Store) name(ctx context.Context, name string, rec record) (Image, error) {
	root, err := s.Root(ctx, rec.image(name))
	if err != nil {
		return Image{}, err
	}
	if rec.Manifest.Languages, err = findLanguages(root, rec.Manifest.Env); err != nil {
		return Image{}, err
	}
	return rec.image(name), s.write(name, rec)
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
