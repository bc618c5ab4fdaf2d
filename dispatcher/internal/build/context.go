package build

import (
	"archive/tar"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"path"
	"slices"
	"strings"
	"time"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/moby/patternmatcher"

	"github.com/sandfleet/sandfleet/dispatcher/internal/dockerfile"
	"github.com/sandfleet/sandfleet/internal/buildcontext"
	"github.com/sandfleet/sandfleet/internal/filetree"
	"github.com/sandfleet/sandfleet/internal/snapshot"
	"github.com/sandfleet/sandfleet/schema"
)

// source returns the files that a COPY chooses from.
func (b *builder) source(ctx context.Context, from dockerfile.Source) (_ *filetree.Tree, err error) {
	if from != (dockerfile.Source{}) {
		return b.files(ctx, b.made[from])
	}
	if b.context == nil {
		b.context, err = b.mergeContext(ctx)
	}
	return b.context, err
}

func (b *builder) mergeContext(ctx context.Context) (*filetree.Tree, error) {
	var layers []filetree.Layer
	for i, digest := range b.Request.Context {
		diffID, _ := v1.NewHash(digest) // The request is valid.
		layer, err := b.Store.Layer(ctx, diffID)
		if errors.Is(err, snapshot.ErrNotFound) {
			return nil, invalid(fmt.Sprintf("context[%d]", i), "the %s tier has no layer %s; upload it there", b.Store.Scope.Tier, digest)
		} else if err != nil {
			return nil, err
		}
		layers = append(layers, layer)
	}
	kept, err := notIgnored(b.Request.Files)
	if err != nil {
		return nil, invalid("files", "%s: %v", buildcontext.IgnoreFile, err)
	}
	inline, err := pack(kept)
	if err != nil {
		return nil, invalid("files", "%v", err)
	}
	return filetree.Merge(ctx, append(layers, inline)...)
}

func contentOf(f schema.InputFile) []byte {
	if f.Text != "" {
		return []byte(f.Text)
	}
	return f.Bytes
}

func notIgnored(files []schema.InputFile) (kept []schema.InputFile, err error) {
	at := slices.IndexFunc(files, func(f schema.InputFile) bool { return path.Clean(f.Path) == buildcontext.IgnoreFile })
	if at < 0 {
		return files, nil
	}
	patterns, err := buildcontext.ParseIgnored(contentOf(files[at]))
	if err != nil {
		return nil, err
	}
	matcher, err := patternmatcher.New(patterns)
	for i := 0; i < len(files) && err == nil; i++ {
		var ignored bool
		if ignored, err = matcher.MatchesOrParentMatches(path.Clean(files[i].Path)); !ignored {
			kept = append(kept, files[i])
		}
	}
	return kept, err
}

// packed is a filetree.Layer in memory.
type packed struct{ tar, index bytes.Buffer }

func pack(files []schema.InputFile) (*packed, error) {
	layer, now := &packed{}, time.Now()
	archive := tar.NewWriter(&layer.tar)
	for _, f := range files {
		if strings.HasPrefix(path.Base(f.Path), ".wh.") {
			return nil, fmt.Errorf("%.200q has a name that images keep for deleted files; rename it", f.Path)
		}
		content := contentOf(f)
		h := &tar.Header{Name: path.Clean(f.Path), Mode: 0o644, Size: int64(len(content)), ModTime: now}
		if mode, set := f.Perm(); set {
			h.Mode = int64(mode)
		}
		if err := archive.WriteHeader(h); err != nil {
			return nil, fmt.Errorf("%.200q: %w", f.Path, err)
		}
		if _, err := archive.Write(content); err != nil {
			return nil, err
		}
	}
	if err := archive.Close(); err != nil {
		return nil, err
	}
	return layer, filetree.WriteIndex(&layer.index, bytes.NewReader(layer.tar.Bytes()))
}

func (p *packed) OpenIndex(context.Context) (io.ReadCloser, error) {
	return io.NopCloser(bytes.NewReader(p.index.Bytes())), nil
}

func (p *packed) OpenAt(_ context.Context, offset int64) (io.ReadCloser, error) {
	return io.NopCloser(bytes.NewReader(p.tar.Bytes()[offset:])), nil
}
