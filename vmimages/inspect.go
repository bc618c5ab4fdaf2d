package vmimages

import (
	"encoding/json"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/sandfleet/sandfleet/schema"
)

const defaultPath = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

const (
	longestPath = 4095
	// mostManifestBytes lets a manifest reach an agent in one environment variable.
	mostManifestBytes = 48 << 10
)

var modulePattern = regexp.MustCompile(`^[A-Za-z_]\w*(\.\w+)*$`)

var userVariable = regexp.MustCompile(`^(HOME|USER|LOGNAME|HOSTNAME)=`)

// Files are an image's, unpacked or not.
type Files interface {
	// Executable reports whether an absolute path leads to a program.
	Executable(name string) bool
	// Folders visits each folder by its path, and those in it if visit returns true.
	Folders(visit func(name string) bool)
}

// Inspect returns the manifest of the image with that OCI configuration and those files.
// Preload is as in ImportOptions.
func Inspect(config *v1.ConfigFile, files Files, preload []string) (Manifest, error) {
	// The user that an image was made for is not the one that runs it here.
	m := Manifest{Env: slices.DeleteFunc(slices.Clone(config.Config.Env), userVariable.MatchString), Preload: preload}
	if dir := path.Join("/", config.Config.WorkingDir); dir != "/" {
		m.WorkDir = dir
	}
	if len(m.WorkDir) > longestPath || strings.Contains(m.WorkDir, "\x00") {
		return m, fmt.Errorf("the image's WORKDIR must be a path of at most %d bytes, with no NUL", longestPath)
	}
	var err error
	if m.Definitions, err = ownLanguages(config.Config.Labels); err != nil {
		return m, err
	}
	m.Languages = findLanguages(files, m.Env, m.Definitions)
	switch hasPython := m.Languages[schema.Python] != ""; {
	case hasPython && preload == nil:
		m.Preload = findPreload(files)
	case !hasPython && len(preload) > 0:
		return m, fmt.Errorf("cannot preload %s: the image has no python3 on its PATH", preload[0])
	}
	if encoded, _ := json.Marshal(m); len(encoded) > mostManifestBytes { // plain data always encodes
		return m, fmt.Errorf("the image's variables, WORKDIR, modules and languages take %d bytes as JSON, and may take %d", len(encoded), mostManifestBytes)
	}
	return m, checkPreload(preload)
}

// Identify returns an image, with no name, as a store that keeps owners would have it.
func Identify(config []byte, m Manifest) Image {
	return record{ID: content{config: config}.id(), Manifest: m, KeepsOwners: true}.image("")
}

// findPreload returns those of the data image's modules that are among the files too.
func findPreload(files Files) []string {
	installed := map[string]bool{}
	files.Folders(func(name string) bool {
		isPackage := strings.HasSuffix(path.Dir(name), "-packages")
		if isPackage {
			installed[path.Base(name)] = true
		}
		return !isPackage
	})
	return slices.DeleteFunc(slices.Clone(presets["data"].Preload), func(module string) bool {
		top, _, _ := strings.Cut(module, ".")
		return !installed[top]
	})
}

func checkPreload(modules []string) error {
	for _, module := range modules {
		if !modulePattern.MatchString(module) {
			return fmt.Errorf("cannot preload %q: give the name that `import` takes, such as matplotlib.pyplot", module)
		}
	}
	return nil
}
