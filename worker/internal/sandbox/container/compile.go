package container

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"github.com/sandfleet/sandfleet/schema"
	"github.com/sandfleet/sandfleet/worker/internal/agentclient"
	pb "github.com/sandfleet/sandfleet/worker/internal/agentproto"
	"github.com/sandfleet/sandfleet/worker/internal/forkserver"
	"github.com/sandfleet/sandfleet/worker/internal/sandbox"
)

// compileScript prints each compiled module of the fork server, by its relative path.
const compileScript = `
import base64, glob, importlib.util, json, os, py_compile, sys
compiled = {}
for source in glob.glob(sys.argv[1] + "/*/*.py"):
    with open(py_compile.compile(source, "/tmp/module", doraise=True), "rb") as file:
        name = os.path.relpath(importlib.util.cache_from_source(source), sys.argv[1])
        compiled[name] = base64.b64encode(file.read()).decode()
print(json.dumps(compiled))
`

const mostCompiledBytes = 16 << 20

// createBare makes a container for the driver's own use.
func (d *driver) createBare(ctx context.Context, i *image) (*box, error) {
	spec := sandbox.Spec{Image: i.Image, Template: forkserver.Plain}
	spec.Size = d.Size(spec, schema.DefaultLimits())
	return d.create(ctx, i, spec, nil, nil)
}

// runFirst has a container compile the fork server, which each later one would otherwise
// do again. Only the image's own Python can, and it never runs outside a wall.
func (d *driver) runFirst(ctx context.Context, i *image) error {
	first, err := d.createBare(ctx, i)
	if err != nil {
		return err
	}
	if i.Runtime.Forks() {
		err = d.compile(ctx, i, first)
	}
	return errors.Join(err, first.Destroy())
}

// compileLater starts runFirst for a cached image that has come into demand.
func (d *driver) compileLater(i *image) {
	i.compiling.Do(func() {
		i.inBackground(func(ctx context.Context) {
			if err := d.runFirst(ctx, i); err != nil && ctx.Err() == nil {
				d.Log.Warn("cannot compile the fork server, so containers start slowly", "image", i.Stored.Name, "error", err)
			}
		})
	})
}

func (d *driver) compile(ctx context.Context, i *image, in sandbox.Sandbox) error {
	ctx, cancel := context.WithTimeout(ctx, exchangeTimeout)
	defer cancel()
	client, err := agentclient.Connect(ctx, in.Dial)
	if err != nil {
		return err
	}
	defer client.Close()

	process, err := client.Start(ctx, &pb.Program{Args: []string{i.Runtime.Languages[schema.Python], "-c", compileScript, forkserver.Dir}}, "", nil)
	if err != nil {
		return err
	}
	var printed transcript
	if _, err := process.Wait(ctx, &printed); err != nil {
		return err
	}
	var modules map[string][]byte
	if err := json.Unmarshal(printed.stdout.Bytes(), &modules); err != nil {
		return fmt.Errorf("the image's Python failed: %s", printed.stderr.String())
	}
	// PYTHONPYCACHEPREFIX puts them where we cannot.
	maps.DeleteFunc(modules, func(name string, _ []byte) bool { return !filepath.IsLocal(name) || filepath.Ext(name) != ".pyc" })
	compiled, err := d.platforms.For(kindOf(modules), func(dir string) error { return cmp.Or(writeSudo(dir), writeModules(dir, modules)) })
	if err == nil {
		i.platform.Store(compiled)
	}
	return err
}

// kindOf is the same for all Pythons that can use each other's modules, which they tell by name and magic number.
func kindOf(modules map[string][]byte) (kind string) {
	const magicBytes = 4
	for _, name := range slices.Sorted(maps.Keys(modules)) {
		kind += fmt.Sprintf("%s %.*x\n", name, magicBytes, modules[name])
	}
	return kind
}

func writeModules(dir string, modules map[string][]byte) (err error) {
	for name, code := range modules {
		path := filepath.Join(dir, filepath.Base(forkserver.Dir), name)
		err = cmp.Or(err, os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, code, 0o644))
	}
	return err
}

// transcript is an agentclient.Sink that keeps a bounded part of a program's text.
type transcript struct {
	stdout bytes.Buffer
	stderr head
}

func (t *transcript) Stdout(data []byte) {
	if t.stdout.Len() < mostCompiledBytes {
		t.stdout.Write(data)
	}
}

func (t *transcript) Stderr(data []byte)         { _, _ = t.stderr.Write(data) }
func (t *transcript) Output([]byte, bool)        {}
func (t *transcript) Exception(schema.Exception) {}
