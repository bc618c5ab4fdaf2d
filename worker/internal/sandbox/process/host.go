package process

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/hashicorp/go-hclog"

	"github.com/sandfleet/sandfleet/internal/language"
	"github.com/sandfleet/sandfleet/schema"
	"github.com/sandfleet/sandfleet/worker/internal/languages"
	"github.com/sandfleet/sandfleet/worker/internal/sandbox"
)

var errInterpreter = errors.New("no usable interpreter")

// Options names the host's interpreters, for a worker with no image. An empty one,
// like the command of any other language, is looked for in /usr/bin and then on PATH.
type Options struct {
	Python, Bash, Node string
	// Log, if set, hears of warm-ups.
	Log hclog.Logger
}

// toolchain is a language's command on the host, and what that needs from outside /usr.
type toolchain struct {
	path  string
	needs []string
	err   error
}

// HostImage finds the host's interpreters and compilers.
func HostImage(ctx context.Context, options Options) (*sandbox.Image, error) {
	chosen := map[schema.Language]string{schema.Python: options.Python, schema.Bash: options.Bash, schema.JavaScript: options.Node}
	names := schema.Languages()
	found := make([]toolchain, len(names))
	var searches sync.WaitGroup
	for i, name := range names {
		if name != schema.Pytest {
			searches.Go(func() { found[i] = locate(ctx, language.Builtin()[name], chosen[name]) })
		}
	}
	searches.Wait()
	image := &sandbox.Image{Runtime: languages.Runtime{
		Languages: map[schema.Language]string{},
		Preload:   []string{"numpy", "pandas", "matplotlib.pyplot"},
	}}
	tools := map[schema.Language]string{}
	for i, name := range names {
		t := found[i]
		if t.err != nil && (chosen[name] != "" || name == schema.Python) {
			return nil, fmt.Errorf("%w: %w", errInterpreter, t.err)
		} else if t.err != nil || t.path == "" {
			continue
		}
		tools[name], image.Runtime.Languages[name] = t.path, inside(t.path)
		for _, need := range t.needs {
			if mount := (sandbox.Mount{Source: need, Target: inside(need)}); !within(need, "/usr") && !slices.Contains(image.Extra, mount) {
				image.Extra = append(image.Extra, mount)
			}
		}
	}
	// pytest must be that of the Python which runs it.
	bin := filepath.Dir(tools[schema.Python])
	for _, dir := range []string{bin, strings.Replace(bin, "/usr/bin", "/usr/local/bin", 1)} {
		if pytest, err := lookIn(dir, language.Builtin()[schema.Pytest].Detect); err == nil {
			image.Runtime.Languages[schema.Pytest] = inside(pytest)
		}
	}
	addWarmUps(image, tools, options.Log)
	return image, nil
}

func locate(ctx context.Context, d language.Definition, chosen string) (t toolchain) {
	if t.path, t.err = find(d.Detect, chosen); t.err != nil || strings.HasPrefix(t.path, "/usr/bin/") {
		return t
	}
	if schema.Language(d.Name) == schema.Python {
		t.path, t.needs, t.err = locatePython(ctx, t.path)
	} else if d.Locate == "" {
		t.path, t.err = filepath.EvalSymlinks(t.path)
		t.needs = []string{t.path}
	} else {
		cmd := exec.CommandContext(ctx, "/bin/sh", "-ec", d.Locate)
		cmd.Dir, cmd.Env = "/", append(os.Environ(), "TOOL="+t.path)
		answer, err := cmd.Output()
		lines := strings.Split(strings.TrimSpace(string(answer)), "\n")
		t = toolchain{lines[0], lines[1:], cmp.Or(err, checkPrefixes(lines[0], lines[1:]))}
	}
	return t
}

func find(commands []string, chosen string) (string, error) {
	if chosen != "" {
		commands = []string{chosen}
	} else if path, err := lookIn("/usr/bin", commands); err == nil {
		return path, nil
	}
	path, err := lookIn("", commands)
	if err != nil {
		return "", err
	}
	return filepath.Abs(path)
}

// lookIn returns the first of the commands that is in a folder, or with "" on PATH.
func lookIn(dir string, commands []string) (path string, first error) {
	for _, command := range commands {
		if dir != "" {
			command = filepath.Join(dir, command)
		}
		path, err := exec.LookPath(command)
		if err == nil {
			return path, nil
		}
		first = cmp.Or(first, err)
	}
	return "", first
}

// locatePython returns the real executable behind a link or a shim, and the folders of its installation.
func locatePython(ctx context.Context, path string) (executable string, needs []string, err error) {
	const question = "import sys; assert sys.version_info >= (3, 9); print(sys.executable, sys.base_prefix, sys.prefix, sep='\\n')"
	answer, err := exec.CommandContext(ctx, path, "-I", "-c", question).Output()
	lines := strings.Split(strings.TrimSpace(string(answer)), "\n")
	if err != nil || len(lines) != 3 {
		return "", nil, fmt.Errorf("%s is not Python 3.9 or later", path)
	}
	return lines[0], lines[1:], checkPrefixes(path, lines[1:])
}

func checkPrefixes(path string, prefixes []string) error {
	home, _ := os.UserHomeDir()
	for _, prefix := range prefixes {
		if !filepath.IsAbs(prefix) || within(home, prefix) || prefix == filepath.Join(home, ".local") || filepath.Dir(prefix) == "/home" {
			return fmt.Errorf("%s is installed straight into %s, which sandboxes must not see", path, prefix)
		}
	}
	return nil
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
