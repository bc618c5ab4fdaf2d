// Package buildcmd is the local half of `sandfleet image build`: it reads a
// Dockerfile, and packs the folder that it copies from.
package buildcmd

import (
	"bufio"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"unicode/utf8"

	"github.com/sandfleet/sandfleet/internal/buildcontext"
	"github.com/sandfleet/sandfleet/internal/config"
	"github.com/sandfleet/sandfleet/schema"
)

// Folder is what a build starts from.
type Folder struct {
	// Dockerfile is UTF-8 with LF line ends.
	Dockerfile string
	dir        string
	ignored    []string
}

// Open reads a Dockerfile and the patterns of what to leave out of dir. file may be
// empty for dir's own, or "-" for stdin. It is looked for here first, and then in dir.
func Open(dir, file string, stdin io.Reader) (f Folder, err error) {
	if info, err := os.Stat(dir); err != nil || !info.IsDir() {
		return f, fmt.Errorf("%s is not a folder; name the one that the Dockerfile copies from", dir)
	}
	source, name := stdin, "stdin"
	if file != "-" {
		opened, err := find(dir, file)
		if err != nil {
			return f, err
		}
		defer opened.Close()
		source, name, file = opened, opened.Name(), opened.Name()
	}
	if f.Dockerfile, err = readText(source); err != nil {
		return f, fmt.Errorf("%s: %w", name, err)
	}
	f.dir = dir
	f.ignored, err = buildcontext.Ignored(dir, file)
	return f, err
}

func find(dir, file string) (*os.File, error) {
	paths := []string{filepath.Join(dir, "Dockerfile"), filepath.Join(dir, "dockerfile")}
	if file != "" {
		paths = []string{file, filepath.Join(dir, file)}
	}
	for _, path := range paths {
		if opened, err := os.Open(path); !errors.Is(err, fs.ErrNotExist) {
			return opened, err
		}
	}
	return nil, fmt.Errorf("there is no file %s; name the Dockerfile with -f", paths[0])
}

func readText(source io.Reader) (string, error) {
	const most = 4*schema.MaxDockerfileBytes + 2 // In UTF-16, a line end with CR takes four bytes.
	tooLong := fmt.Errorf("a Dockerfile may have %d bytes; move what its heredocs hold into files", schema.MaxDockerfileBytes)
	raw, err := io.ReadAll(io.LimitReader(source, most+1))
	if err != nil {
		return "", err
	}
	if len(raw) > most {
		return "", tooLong
	}
	decoded, err := config.DecodeText(raw)
	text := string(decoded)
	switch {
	case err != nil:
		return "", err
	case len(text) > schema.MaxDockerfileBytes:
		return "", tooLong
	case strings.TrimSpace(text) == "":
		return "", errors.New("it is empty; a Dockerfile starts with FROM")
	}
	for i, line := range strings.Split(text, "\n") {
		if !utf8.ValidString(line) {
			return "", fmt.Errorf("line %d is not UTF-8 text; save the file as UTF-8", i+1)
		}
	}
	return text, nil
}

// Args reads each NAME=VALUE. A NAME alone has its value in the environment, or stays unset.
func Args(pairs []string) map[string]string {
	args := map[string]string{}
	for _, pair := range pairs {
		name, value, set := strings.Cut(pair, "=")
		if !set {
			value, set = os.LookupEnv(name)
		}
		if set {
			args[name] = value
		}
	}
	return args
}

// Measure describes the folder's tar, and keeps none of it.
func (f Folder) Measure(ctx context.Context) (schema.Layer, error) { return f.pack(ctx, io.Discard) }

// Tar packs the folder again as it is read, and fails at its end unless that gave what Measure did.
func (f Folder) Tar(ctx context.Context, measured schema.Layer) io.ReadCloser {
	r, w := io.Pipe()
	go func() {
		layer, err := f.pack(ctx, w)
		if err == nil && layer != measured {
			err = fmt.Errorf("%s changed while it was uploaded; build again, or name the files that change in %s", f.dir, buildcontext.IgnoreFile)
		}
		w.CloseWithError(err)
	}()
	return r
}

func (f Folder) pack(ctx context.Context, to io.Writer) (schema.Layer, error) {
	sum := sha256.New()
	counted := &counter{ctx: ctx, to: io.MultiWriter(sum, to)}
	buffered := bufio.NewWriterSize(counted, 256<<10)
	err := buildcontext.Pack(buffered, f.dir, f.ignored)
	if err == nil {
		err = buffered.Flush()
	}
	return schema.Layer{Digest: fmt.Sprintf("sha256:%x", sum.Sum(nil)), SizeBytes: counted.size}, err
}

type counter struct {
	ctx  context.Context
	to   io.Writer
	size int64
}

func (c *counter) Write(p []byte) (int, error) {
	if err := c.ctx.Err(); err != nil {
		return 0, err
	}
	n, err := c.to.Write(p)
	c.size += int64(n)
	return n, err
}
