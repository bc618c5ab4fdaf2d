package main

import (
	"archive/tar"
	"bytes"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/sandfleet/sandfleet/client"
	"github.com/sandfleet/sandfleet/schema"
	"github.com/sandfleet/sandfleet/vmimages"
)

// baseImage is an installed image on which tasks' images are made.
type baseImage struct {
	config *v1.ConfigFile
	layers [][]byte
	python string
}

func readBase(name string) (*baseImage, error) {
	store, err := vmimages.OpenStore()
	if err != nil {
		return nil, err
	}
	image, err := store.Get(name)
	if err != nil {
		return nil, err
	}
	config, diffIDs, open, err := store.Content(image)
	if err != nil {
		return nil, err
	}
	base := &baseImage{python: image.Manifest.Languages[schema.Python]}
	for _, diffID := range diffIDs {
		content, err := open(diffID)
		if err != nil {
			return nil, err
		}
		layer, err := io.ReadAll(content)
		if err := errors.Join(err, content.Close()); err != nil {
			return nil, err
		}
		base.layers = append(base.layers, layer)
	}
	base.config, err = v1.ParseConfigFile(bytes.NewReader(config))
	return base, err
}

// cacheMB holds the base, unpacked, and few of the other layers.
func (b *baseImage) cacheMB() int64 {
	size := 0
	for _, layer := range b.layers {
		size += len(layer)
	}
	return int64(size>>20)*9/8 + 64
}

func (b *baseImage) push(ctx context.Context, c *client.Client) error {
	for i, layer := range b.layers {
		if _, err := c.PutLayer(ctx, "", b.config.RootFS.DiffIDs[i].String(), bytes.NewReader(layer)); err != nil {
			return err
		}
	}
	config, err := json.Marshal(b.config)
	if err == nil {
		_, err = c.CreateImage(ctx, schema.ImageRequest{Name: "base", Config: config})
	}
	return err
}

// task is the base with one more layer, which holds its name and bytes that do not compress.
type task struct {
	name          string
	config, layer []byte
}

const taskProgram = "print(open('/task/name').read())"

// newTask makes one and gives it to a fleet.
func (b *baseImage) newTask(ctx context.Context, c *client.Client, name string, size int) (task, error) {
	var layer bytes.Buffer
	noise, w := make([]byte, size), tar.NewWriter(&layer)
	rand.Read(noise)
	err := w.WriteHeader(&tar.Header{Name: "task/", Typeflag: tar.TypeDir, Mode: 0o755})
	for file, content := range map[string][]byte{"task/name": []byte(name), "task/data": noise} {
		err = errors.Join(err, w.WriteHeader(&tar.Header{Name: file, Mode: 0o644, Size: int64(len(content))}))
		_, failure := w.Write(content)
		err = errors.Join(err, failure)
	}
	if err = errors.Join(err, w.Close()); err != nil {
		return task{}, err
	}
	t, config := task{name: name, layer: layer.Bytes()}, b.config.DeepCopy()
	diffID, _, _ := v1.SHA256(bytes.NewReader(t.layer)) // Memory can always be read.
	config.RootFS.DiffIDs, config.History = append(config.RootFS.DiffIDs, diffID), nil
	if t.config, err = json.Marshal(config); err != nil {
		return t, err
	}
	if _, err = c.PutLayer(ctx, "", diffID.String(), bytes.NewReader(t.layer)); err == nil {
		_, err = c.CreateImage(ctx, schema.ImageRequest{Name: name, Config: t.config})
	}
	return t, err
}

func (t task) run(ctx context.Context, c *client.Client) error {
	result, err := c.Run(ctx, schema.Request{Image: t.name, Code: taskProgram})
	if err == nil && result.Stdout != t.name+"\n" {
		err = fmt.Errorf("the job on %s ended %s: %s%s%s", t.name, result.Status, result.Reason, result.Stdout, result.Stderr)
	}
	return err
}
