package vmimages

import (
	"fmt"
	"io/fs"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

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

// inspect completes m from an image's tree and the variables in its configuration.
func (m *Manifest) inspect(root string, env []string) {
	// The user that an image was made for is not the one that runs it here.
	m.Env = slices.DeleteFunc(env, userVariable.MatchString)
	m.Languages = findLanguages(rootfs.Tree{Dir: root}, m.Env)
	if m.Preload == nil && m.Languages[schema.Python] != "" {
		m.Preload = findPreload(root)
	}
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
func findLanguages(tree rootfs.Tree, env []string) map[schema.Language]string {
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
	return found
}

func lookPath(tree rootfs.Tree, search string, commands []string) string {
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
