package vmimages

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/remote"
)

// ImportOptions are the optional parts of an import.
type ImportOptions struct {
	// Name defaults to the last part of the source, less its tag or extension.
	Name string
	// Tag picks one image from an archive or a layout that holds several.
	Tag string
	// Preload lists the modules that the data template imports. If it is nil,
	// those are whichever of numpy, pandas and matplotlib the image has.
	Preload []string
}

var hostPlatform = v1.Platform{OS: "linux", Architecture: runtime.GOARCH}

// Import installs an image from source: the folder of an OCI layout, a tar of
// one or from `docker save`, or else a registry reference. Until it succeeds,
// the name stands for what it did before.
func (s *Store) Import(ctx context.Context, source string, o ImportOptions) (image Image, err error) {
	if o.Name == "" {
		o.Name = nameFor(source)
	}
	if err := errors.Join(checkName(o.Name), checkPreload(o.Preload)); err != nil {
		return Image{}, err
	}
	err = s.installing(ctx, o.Name, func(in installation) error {
		found, err := s.find(ctx, source, o.Tag, in.dir)
		if err != nil {
			return err
		}
		c, err := imageContent(found)
		if err != nil {
			return err
		}
		image, err = in.finish(ctx, c, record{Source: source, Manifest: Manifest{Preload: o.Preload}})
		return err
	})
	if err != nil {
		return Image{}, fmt.Errorf("import %s: %w", source, err)
	}
	return image, nil
}

var (
	sourceSuffix  = regexp.MustCompile(`(:.*|\.(tar(\.\w+)?|tgz|hcl))$`)
	notInName     = regexp.MustCompile(`[^a-z0-9_-]+`)
	looksLikeFile = regexp.MustCompile(`^[./~]|^[^:]*\.(tar(\.\w+)?|tgz)$`)
)

func nameFor(source string) string {
	source, _, _ = strings.Cut(source, "@sha256:")
	base := sourceSuffix.ReplaceAllString(filepath.Base(source), "")
	return strings.Trim(notInName.ReplaceAllString(strings.ToLower(base), "-"), "-_")
}

// find opens source. It may use the folder scratch until the image is stored.
func (s *Store) find(ctx context.Context, source, tag, scratch string) (v1.Image, error) {
	info, err := os.Stat(source)
	switch {
	case err == nil && info.IsDir():
		return findInLayout(source, tag)
	case err == nil:
		return s.findInArchive(ctx, source, tag, scratch)
	case !errors.Is(err, fs.ErrNotExist) || looksLikeFile.MatchString(source):
		return nil, err
	case tag != "":
		return nil, errors.New("a registry's tag goes in the reference, as in python:3.12-slim")
	}
	ref, err := name.ParseReference(source)
	if err != nil {
		return nil, fmt.Errorf("it is no file, folder or registry reference: %w", err)
	}
	s.sayf("Pulling %s", ref.Name())
	return remote.Image(ref, remote.WithContext(ctx), remote.WithPlatform(hostPlatform),
		remote.WithAuthFromKeychain(authn.DefaultKeychain))
}

func imageContent(image v1.Image) (content, error) {
	config, err := image.RawConfigFile()
	if err != nil {
		return content{}, err
	}
	layers, err := image.Layers()
	return content{config, func(i int) (io.ReadCloser, error) {
		if i >= len(layers) {
			return nil, errors.New("the image's configuration lists it, but its manifest does not")
		}
		return layers[i].Uncompressed()
	}}, err
}
