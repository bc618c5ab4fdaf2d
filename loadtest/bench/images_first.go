package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"slices"
	"time"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/static"
	"github.com/google/go-containerregistry/pkg/v1/types"

	"github.com/sandfleet/sandfleet/client"
	"github.com/sandfleet/sandfleet/internal/launch"
	"github.com/sandfleet/sandfleet/schema"
)

// firstJob times one job on an image that is in the store or the registry, and whose
// base is on the host. ctr's layers are not compressed, and it has both of its ways to pull.
func (b *bench) firstJob(ctx context.Context, c catalogue) error {
	r, err := b.startRegistry(ctx, c)
	if err != nil {
		return err
	}
	defer func() { b.problems = append(b.problems, r.process.Stop()) }()
	const tenant, operator, transfer, local = "a tenant's", "an operator's", "ctr pull and run", "ctr pull --local and run"
	all, made := []*contender{{name: tenant}, {name: operator}, {name: transfer}, {name: local}}, 0
	err = b.interleave(1+b.count(15), all, func(turn *contender, round int) error {
		made++
		maker := map[bool]*client.Client{false: c.Client, true: c.operator}[turn.name == operator]
		t, err := c.base.newTask(ctx, maker, fmt.Sprint("new", made), newLayer)
		run := func() error { return t.run(ctx, c.Client) }
		if err == nil && (turn.name == transfer || turn.name == local) {
			err, run = r.push(ctx, t), func() error { return r.pullAndRun(ctx, t, turn.name == local) }
		}
		if err != nil {
			return err
		}
		b.rest()
		began := time.Now()
		if err = run(); round > 0 { // The first round brings the base to containerd.
			turn.scores = append(turn.scores, time.Since(began).Seconds()*1000)
		}
		return err
	})
	if err != nil {
		return err
	}
	quickest := slices.MinFunc(all[2:], func(a, b *contender) int { return int(a.median() - b.median()) })
	for _, own := range all[:2] {
		what := fmt.Sprintf("%s, first job on %s new 10 MiB layer", c.tier, own.name)
		b.table.compare(what, "ms", own.median(), quickest.name, quickest.median(), atMost(0.333))
	}
	return nil
}

// registry is one on loopback, and the containerd that pulls from it.
type registry struct {
	process         *launch.Process
	address, socket string
	scratch, python string
	base            []v1.Layer
}

func (b *bench) startRegistry(ctx context.Context, c catalogue) (*registry, error) {
	f, err := b.dev(ctx, schema.TierContainer)
	if err != nil {
		return nil, err
	}
	ports, err := launch.FreePorts(1)
	if err != nil {
		return nil, err
	}
	r := &registry{address: fmt.Sprint("127.0.0.1:", ports[0]), scratch: b.launcher.Path(c.name + "-registry"), python: c.base.python}
	for _, layer := range c.base.layers {
		r.base = append(r.base, static.NewLayer(layer, types.OCIUncompressedLayer))
	}
	settings := fmt.Sprintf("version: 0.1\nlog: {level: error, accesslog: {disabled: true}}\nhttp: {addr: %q}\nstorage: {filesystem: {rootdirectory: %q}}\n", r.address, r.scratch)
	r.socket, err = f.containerdSocket()
	if err := errors.Join(err, os.WriteFile(r.scratch+".yml", []byte(settings), 0o600)); err != nil {
		return nil, err
	}
	if r.process, err = b.launcher.Start(c.name+"-registry", exec.Command("docker-registry", "serve", r.scratch+".yml")); err != nil {
		return nil, err
	}
	return r, launch.Await(ctx, "the registry", time.Minute, func(context.Context) error {
		response, err := http.Get("http://" + r.address + "/v2/")
		if err != nil {
			return errors.Join(r.process.Err(), err)
		}
		return response.Body.Close()
	})
}

func (r *registry) reference(t task) string { return r.address + "/tasks:" + t.name }

func (r *registry) push(ctx context.Context, t task) error {
	var config v1.ConfigFile
	if err := json.Unmarshal(t.config, &config); err != nil {
		return err
	}
	image, err := mutate.AppendLayers(mutate.ConfigMediaType(mutate.MediaType(empty.Image, types.OCIManifestSchema1), types.OCIConfigJSON),
		append(slices.Clip(r.base), static.NewLayer(t.layer, types.OCIUncompressedLayer))...)
	if err == nil {
		image, err = mutate.ConfigFile(image, &config)
	}
	tag, failure := name.NewTag(r.reference(t))
	if err := errors.Join(err, failure); err != nil {
		return err
	}
	return remote.Write(tag, image, remote.WithContext(ctx))
}

func (r *registry) pullAndRun(ctx context.Context, t task, local bool) error {
	ctr := func(args ...string) *exec.Cmd {
		// Killing ctr would leave its container behind.
		return exec.CommandContext(context.WithoutCancel(ctx), "ctr", append([]string{"--address", r.socket, "--namespace", "bench"}, args...)...)
	}
	if err := launch.Run(ctr("image", "pull", "--plain-http", fmt.Sprint("--local=", local), r.reference(t))); err != nil {
		return err
	}
	output, err := ctr("run", "--rm", "--cgroup", "", "--fifo-dir", r.scratch+"-fifo", "--runc-root", r.scratch+"-runc",
		r.reference(t), t.name, r.python, "-c", taskProgram).Output()
	if err != nil || string(output) != t.name+"\n" {
		return errors.Join(err, fmt.Errorf("ctr run printed %q", output))
	}
	return nil
}
