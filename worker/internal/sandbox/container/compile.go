package container

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"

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

// compile has a first container compile the fork server, which each later one
// would otherwise do again. Only the image's own Python can, and it never runs outside a wall.
func (i *image) compile(ctx context.Context, in sandbox.Sandbox) error {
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
	return i.keepCompiled(modules)
}

func (i *image) keepCompiled(modules map[string][]byte) error {
	for name, code := range modules {
		if !filepath.IsLocal(name) || filepath.Ext(name) != ".pyc" {
			continue // PYTHONPYCACHEPREFIX puts them where we cannot
		}
		path := filepath.Join(i.platform.Dir, filepath.Base(forkserver.Dir), name)
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, code, 0o644)); err != nil {
			return err
		}
	}
	return sandbox.OpenToAll(i.platform.Dir)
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
