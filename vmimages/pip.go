package vmimages

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sandfleet/sandfleet/schema"
)

// pipVariables are the settings of the build host that pip gets.
var pipVariables = []string{
	"PIP_INDEX_URL", "PIP_EXTRA_INDEX_URL", "PIP_NO_INDEX", "PIP_TRUSTED_HOST", "PIP_DEFAULT_TIMEOUT",
	"PIP_ONLY_BINARY", "PIP_PRE", "HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY", "http_proxy", "https_proxy", "no_proxy",
}

// pipInstall runs the pip of the image from, whose files c holds.
func (s *Store) pipInstall(ctx context.Context, from Image, c chroot, requirements []string) error {
	python := from.Manifest.Languages[schema.Python]
	if python == "" {
		return fmt.Errorf("the recipe lists pip packages, but the image %q has no Python, and so no pip", from.Name)
	}
	env := slices.Concat([]string{"PATH=" + defaultPath}, from.Manifest.Env,
		[]string{"HOME=/tmp", "LANG=C.UTF-8", "PIP_BREAK_SYSTEM_PACKAGES=1", "PIP_ROOT_USER_ACTION=ignore"})
	for _, name := range pipVariables {
		if value, ok := os.LookupEnv(name); ok {
			env = append(env, name+"="+value)
		}
	}
	authorities := cmp.Or(os.Getenv("PIP_CERT"), os.Getenv("SSL_CERT_FILE"), "/etc/ssl/certs/ca-certificates.crt")
	if err := c.lendFile("ca.pem", authorities); err == nil {
		env = append(env, "PIP_CERT=/tmp/ca.pem")
	} else if !errors.Is(err, os.ErrNotExist) {
		return err
	}
	argv := []string{python, "-m", "pip", "install", "--no-cache-dir", "--disable-pip-version-check"}
	for _, requirement := range requirements {
		if isWheel(requirement) {
			if err := c.lendFile(filepath.Base(requirement), requirement); err != nil {
				return err
			}
			requirement = "/tmp/" + filepath.Base(requirement)
		}
		argv = append(argv, requirement)
	}
	s.sayf("Installing with pip: %s", strings.Join(requirements, " "))
	err := c.run(ctx, "pip", env, argv...)
	if err != nil && strings.HasSuffix(err.Error(), "No module named pip") {
		return fmt.Errorf("the recipe lists pip packages, but %s in the image %q has no pip", python, from.Name)
	}
	return err
}
