package client_test

import (
	"archive/tar"
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"github.com/sandfleet/sandfleet/client"
	"github.com/sandfleet/sandfleet/e2e/fleettest"
	"github.com/sandfleet/sandfleet/schema"
)

func digestOf(layer []byte) string { return fmt.Sprintf("sha256:%x", sha256.Sum256(layer)) }

// push also returns the digests of the layers that it had to upload.
func push(t *testing.T, c *client.Client, name string, layers ...[]byte) (image schema.Image, uploaded []string) {
	t.Helper()
	var quoted []string
	byDigest := map[string][]byte{}
	for _, layer := range layers {
		byDigest[digestOf(layer)], quoted = layer, append(quoted, `"`+digestOf(layer)+`"`)
	}
	config := fmt.Appendf(nil, `{"os": "linux", "architecture": %q, "rootfs": {"type": "layers", "diff_ids": [%s]}}`, runtime.GOARCH, strings.Join(quoted, ","))
	image, err := c.PushImage(t.Context(), schema.ImageRequest{Name: name, Config: config}, func(digest string) (io.ReadCloser, error) {
		uploaded = append(uploaded, digest)
		return io.NopCloser(bytes.NewReader(byDigest[digest])), nil
	}, nil)
	if err != nil {
		t.Fatal(err)
	}
	return image, uploaded
}

func TestAnImageIsPushedRunExportedAndDeleted(t *testing.T) {
	overBoth(t, func(t *testing.T, c *client.Client) {
		ctx, name := t.Context(), "team/a.b/archive"
		base := fleettest.BusyboxLayer(t)
		top := fleettest.Layer(t, map[string]string{"word": t.Name(), "large": string(must(io.ReadAll(noise(3 << 20))))})
		push(t, c, "team/a.b", base)
		image, uploaded := push(t, c, name, base, top, top)
		if !slices.Equal(uploaded, []string{digestOf(top)}) {
			t.Errorf("it uploaded %v", uploaded)
		}
		result := must(c.Run(ctx, schema.Request{Image: name, Command: []string{"/bin/busybox", "cat", "/word"}}))
		listed := slices.ContainsFunc(must(c.Images(ctx)), func(i schema.Image) bool { return i.Digest == image.Digest })
		if result.Stdout != t.Name() || result.ImageDigest != image.Digest || must(c.Image(ctx, name)).Digest != image.Digest || !listed {
			t.Errorf("%+v gave %+v, and listed is %v", image, result, listed)
		}

		var archive bytes.Buffer
		must(0, c.ExportImage(ctx, name, &archive))
		blobs := map[string]bool{}
		for files := tar.NewReader(&archive); ; {
			if _, err := files.Next(); err != nil {
				break
			}
			blobs[digestOf(must(io.ReadAll(files)))] = true
		}
		if !blobs[digestOf(base)] || !blobs[digestOf(top)] {
			t.Errorf("the archive has %v", slices.Collect(maps.Keys(blobs)))
		}

		must(0, c.DeleteImage(ctx, name))
		for _, unknown := range []string{name, "..", "a b?c#d", "/a//b/"} {
			for _, err := range []error{failure(c.Image(ctx, unknown)), c.DeleteImage(ctx, unknown), c.ExportImage(ctx, unknown, &archive)} {
				if expectRefusal(t, err, schema.CodeNotFound); !strings.Contains(err.Error(), "no image") {
					t.Errorf("%q gave %v", unknown, err)
				}
			}
		}
		expectRefusal(t, failure(c.Image(ctx, "")), schema.CodeInvalidRequest)
		must(c.Image(ctx, "team/a.b:latest"))
	})
}

func TestLayersAreChecked(t *testing.T) {
	overBoth(t, func(t *testing.T, c *client.Client) {
		ctx, layer := t.Context(), fleettest.Layer(t, map[string]string{"checked": t.Name()})
		digest := digestOf(layer)
		expectRefusal(t, failure(c.PutLayer(ctx, "", digest, bytes.NewReader(fleettest.Layer(t, nil)))), schema.CodeInvalidRequest)
		expectRefusal(t, failure(c.PutLayer(ctx, "", digest, noise(8<<20))), schema.CodeInvalidRequest)
		expectRefusal(t, failure(c.PutLayer(ctx, "moon", digest, bytes.NewReader(layer))), schema.CodeInvalidRequest)
		expectRefusal(t, failure(c.Layer(ctx, "", "sha256:abc")), schema.CodeInvalidRequest)
		broken := errors.New("the disk broke")
		if _, err := c.PushImage(ctx, schema.ImageRequest{Name: "a", Dockerfile: "FROM scratch", Context: []string{digest}}, func(string) (io.ReadCloser, error) {
			return io.NopCloser(io.MultiReader(bytes.NewReader(layer[:600]), iotest.ErrReader(broken))), nil
		}, nil); !errors.Is(err, broken) {
			t.Errorf("a layer that cannot be read gave %v", err)
		}
		expectRefusal(t, failure(c.Layer(ctx, "", digest)), schema.CodeNotFound)

		want := schema.Layer{Digest: digest, SizeBytes: int64(len(layer))}
		if put, found := must(c.PutLayer(ctx, "", "", bytes.NewReader(layer))), must(c.Layer(ctx, schema.TierProcess, digest)); put != want || found != want {
			t.Errorf("put %+v and found %+v", put, found)
		}
	})
}

// pushShell makes the image "shell", for builds.
func pushShell(t *testing.T, c *client.Client) {
	if os.Geteuid() != 0 {
		t.Skip("a build's steps need a worker that is root")
	}
	busybox := fleettest.BusyboxLayer(t)
	push(t, c, "shell", busybox, fleettest.Layer(t, map[string]string{"bin/sh": string(must(os.ReadFile("/bin/busybox")))}))
}

// awaitProcess waits until this machine has a process with those arguments, or has none.
func awaitProcess(ctx context.Context, args string, present bool) {
	has := func(path string) bool {
		line, _ := os.ReadFile(path)
		return bytes.Contains(line, []byte(args))
	}
	for ctx.Err() == nil && slices.ContainsFunc(must(filepath.Glob("/proc/*/cmdline")), has) != present {
		time.Sleep(20 * time.Millisecond)
	}
}

func TestABuildStreamsFailsAndStops(t *testing.T) {
	overBoth(t, func(t *testing.T, c *client.Client) {
		pushShell(t, c)
		var log strings.Builder
		req := schema.ImageRequest{
			Name: "built", NoCache: true, Dockerfile: "FROM shell\nCOPY large /\nRUN busybox wc -c </large",
			Files: []schema.InputFile{{Path: "large", Text: strings.Repeat("\xff", 2<<20)}},
		}
		image := must(c.StreamImage(t.Context(), req, func(e schema.Event) { log.WriteString(e.Text) }))
		if len(image.Steps) != 2 || !strings.Contains(log.String(), "2097152\n") {
			t.Errorf("got %+v and the log %q", image, log.String())
		}

		_, err := c.CreateImage(t.Context(), schema.ImageRequest{Name: "built", Dockerfile: "FROM shell\n\nRUN echo $((6 * 7)); exit 1"})
		if refusal, _ := errors.AsType[*schema.Error](err); refusal == nil || refusal.Code != schema.CodeBuildFailed || refusal.Line != 3 || refusal.Output != "42\n" {
			t.Errorf("a failed step gave %#v", err)
		}

		ctx, hangUp := context.WithCancel(t.Context())
		defer hangUp()
		seconds := fmt.Sprint(time.Now().UnixMicro() % 1e9)
		go func() {
			awaitProcess(ctx, "sleep\x00"+seconds, true)
			hangUp()
		}()
		_, err = c.CreateImage(ctx, schema.ImageRequest{Name: "built", Dockerfile: "FROM shell\nRUN busybox sleep " + seconds})
		awaitProcess(t.Context(), "sleep\x00"+seconds, false)
		if !errors.Is(err, context.Canceled) || must(c.Image(t.Context(), "built")).Digest != image.Digest {
			t.Errorf("hanging up gave %v", err)
		}
	})
}
