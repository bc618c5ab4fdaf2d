package process

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sandfleet/sandfleet/schema"
	"github.com/sandfleet/sandfleet/worker/internal/languages"
	"github.com/sandfleet/sandfleet/worker/internal/sandbox"
)

var errInterpreter = errors.New("no usable interpreter")

// Options names the host's interpreters, for a worker with no image. An empty
// one is looked for in /usr/bin and then on PATH.
type Options struct{ Python, Bash, Node string }

// HostImage finds the host's interpreters, and what they need from outside /usr.
func HostImage(ctx context.Context, options Options) (*sandbox.Image, error) {
	runtime := languages.Runtime{
		Languages: map[schema.Language]string{},
		Preload:   []string{"numpy", "pandas", "matplotlib.pyplot"},
	}
	var mounts []sandbox.Mount
	for _, wanted := range []struct {
		language     schema.Language
		name, chosen string
	}{{schema.Python, "python3", options.Python}, {schema.Bash, "bash", options.Bash}, {schema.JavaScript, "node", options.Node}} {
		path, err := find(wanted.name, wanted.chosen)
		if err != nil && wanted.chosen == "" && wanted.language != schema.Python {
			continue
		}
		var needs []string
		if err == nil && !strings.HasPrefix(path, "/usr/bin/") {
			path, needs, err = install(ctx, wanted.language, path)
		}
		if err != nil {
			return nil, fmt.Errorf("%w: %w", errInterpreter, err)
		}
		runtime.Languages[wanted.language] = inside(path)
		for _, need := range needs {
			if mount := (sandbox.Mount{Source: need, Target: inside(need)}); !within(need, "/usr") && !slices.Contains(mounts, mount) {
				mounts = append(mounts, mount)
			}
		}
	}
	return &sandbox.Image{Runtime: runtime, Extra: mounts}, nil
}

func find(name, chosen string) (string, error) {
	if chosen == "" {
		if path, err := exec.LookPath("/usr/bin/" + name); err == nil {
			return path, nil
		}
		chosen = name
	}
	path, err := exec.LookPath(chosen)
	if err != nil {
		return "", err
	}
	return filepath.Abs(path)
}

// install returns the real executable behind a link or a shim, and the files
// or folders that make up its installation.
func install(ctx context.Context, language schema.Language, path string) (executable string, needs []string, err error) {
	if language != schema.Python {
		path, err = filepath.EvalSymlinks(path)
		return path, []string{path}, err
	}
	const question = "import sys; assert sys.version_info >= (3, 9); print(sys.executable, sys.base_prefix, sys.prefix, sep='\\n')"
	answer, err := exec.CommandContext(ctx, path, "-I", "-c", question).Output()
	lines := strings.Split(strings.TrimSpace(string(answer)), "\n")
	if err != nil || len(lines) != 3 {
		return "", nil, fmt.Errorf("%s is not Python 3.9 or later", path)
	}
	home, _ := os.UserHomeDir()
	for _, prefix := range lines[1:] {
		if within(home, prefix) || prefix == filepath.Join(home, ".local") || filepath.Dir(prefix) == "/home" {
			return "", nil, fmt.Errorf("%s is installed straight into %s, which sandboxes must not see", path, prefix)
		}
	}
	return lines[0], lines[1:], nil
}

// inside returns where a host path shows in a sandbox, which has its own /tmp and home.
func inside(path string) string {
	if within(path, "/tmp") || within(path, languages.Home) || within(path, "/dev") {
		return "/opt/host" + path
	}
	return path
}

func within(path, dir string) bool {
	rel, err := filepath.Rel(dir, path)
	return err == nil && filepath.IsLocal(rel)
}
