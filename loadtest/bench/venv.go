package main

import (
	"context"
	"fmt"
	"path/filepath"
)

// needs says what a measure's programs import, and so how little Python their baseline can start with.
type needs string

const (
	standardLibrary needs = "standard"
	packages        needs = "packages"
)

// makeEnvironments writes a virtual environment for each kind of needs. One is empty. The other sees the
// interpreter's packages but runs none of their .pth files, which can double the time of a start.
const makeEnvironments = `
import glob, site, sys, venv
standard, packages = sys.argv[1:]
for folder in standard, packages:
    venv.create(folder, symlinks=True)
with open(glob.glob(packages + "/lib/*/site-packages")[0] + "/packages.pth", "w") as file:
    print(*site.getsitepackages(), sep="\n", file=file)
`

func (r *root) environment(n needs) string { return filepath.Join(r.inside, r.name+"-"+string(n)) }

// quickest returns the plain Python that starts soonest and can run such programs.
func (r *root) quickest(n needs) string { return filepath.Join(r.environment(n), "bin/python3") }

func (r *root) makeEnvironments(ctx context.Context) error {
	argv := []string{r.python, "-c", makeEnvironments, r.environment(standardLibrary), r.environment(packages)}
	if said, err := r.bare(ctx, "/", argv, r.env()).CombinedOutput(); err != nil {
		return fmt.Errorf("make the baselines' virtual environments: %w: %s", err, said)
	}
	return nil
}
