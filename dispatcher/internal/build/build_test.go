package build

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"

	"github.com/klauspost/compress/zstd"

	"github.com/sandfleet/sandfleet/dispatcher/internal/dockerfile"
	"github.com/sandfleet/sandfleet/internal/imagestore"
	"github.com/sandfleet/sandfleet/internal/snapshot"
	"github.com/sandfleet/sandfleet/internal/snapshot/snapshottest"
	"github.com/sandfleet/sandfleet/schema"
)

// These tests need no sandbox. Those in e2e run steps.

func must[V any](value V, err error) V {
	if err != nil {
		panic(err)
	}
	return value
}

var errNoSandbox = errors.New("a sandbox was asked for")

// emptyFleet has no image and no worker.
type emptyFleet struct{}

func (emptyFleet) Image(_ context.Context, name string) (Base, error) {
	return Base{}, schema.Errorf(schema.CodeInvalidRequest, "no image %s", name)
}

func (emptyFleet) Open(context.Context, Base, snapshot.Manifest) (Sandbox, error) {
	return nil, errNoSandbox
}

func job(t *testing.T, text string, files ...schema.InputFile) Job {
	scope := snapshot.Scope{Tenant: "a", Tier: schema.TierProcess}
	return Job{
		Request: schema.ImageRequest{Dockerfile: text, Files: files}, Fleet: emptyFleet{}, Architecture: "amd64",
		Store: imagestore.Store{Snapshots: snapshottest.New(t), Scope: scope}, Cache: scope, Emit: func(schema.Event) {},
	}
}

func TestRefusalsComeBeforeAnyStep(t *testing.T) {
	files := []schema.InputFile{
		{Path: "secret"}, {Path: ".dockerignore", Text: "\ufeffsecret\r\n"}, {Path: "a.tar.xz", Bytes: []byte("\xfd7zXZ\x00 and so on")},
	}
	for line, says := range map[string]string{
		"ONBUILD RUN true": "ONBUILD", "FROM absent\nCOPY --from=0 a b": "no image absent", "COPY --from=absent a b": "no image absent",
		"COPY absent /": `"absent" is not among`, "COPY secret /": ".dockerignore", "COPY [a /": "[a", "ADD a.tar.xz /": "xz", "COPY --parents **/a /": "**",
	} {
		_, err := Run(t.Context(), job(t, "FROM scratch\nRUN true\n"+line, files...))
		refusal, _ := errors.AsType[*schema.Error](err)
		if refusal == nil || refusal.Code != schema.CodeInvalidRequest || refusal.Field != "dockerfile" || refusal.Line != 3 || !strings.Contains(refusal.Message, says) {
			t.Errorf("%s: got %#v", line, err)
		}
	}
	wordy := job(t, "FROM scratch\nRUN true\nCMD "+strings.Repeat(strings.Repeat("x", 1<<10)+"\\\n", imagestore.MaxConfigBytes>>10))
	if _, err := Run(t.Context(), wordy); !strings.Contains(fmt.Sprint(err), "its configuration has") {
		t.Errorf("too large a configuration: got %v", err)
	}
	lacking := job(t, "FROM scratch\nCOPY a /")
	lacking.Request.Context = []string{"sha256:" + strings.Repeat("0", 64)}
	_, err := Run(t.Context(), lacking)
	if refusal, _ := errors.AsType[*schema.Error](err); refusal == nil || refusal.Field != "context[0]" {
		t.Errorf("a missing layer: got %#v", err)
	}
}

func TestStagesWithNoStepsNeedNoSandbox(t *testing.T) {
	result := must(Run(t.Context(), job(t, "FROM scratch AS unused\nRUN true\nFROM scratch AS one\nENV A=1\nFROM one\nENV B=$A")))
	if env := result.Image.Manifest.Env; !slices.Contains(env, "B=1") || len(result.Steps) > 0 {
		t.Errorf("got %q and %v", env, result.Steps)
	}
}

func compressed(wrap func(io.Writer) io.WriteCloser) []byte {
	var out bytes.Buffer
	to := wrap(&out)
	must(to.Write(must(pack([]schema.InputFile{{Path: "in/side", Text: "x"}})).tar.Bytes()))
	must(0, to.Close())
	return out.Bytes()
}

// sent describes each tar that the last instruction would send.
func sent(t *testing.T, line string, files []schema.InputFile) (string, error) {
	b := newBuilder(job(t, "FROM scratch\n"+line, files...))
	var words []string
	for _, p := range must(b.parts(t.Context(), must(b.plan(t.Context()))[0].Steps[0].Copy)) {
		var out bytes.Buffer
		if err := p.write(t.Context(), tar.NewWriter(&out)); err != nil {
			return "", err
		}
		var names []string
		archive := tar.NewReader(&out)
		for h, err := archive.Next(); err == nil; h, err = archive.Next() {
			names = append(names, fmt.Sprintf("%s:%o", h.Name, h.Mode))
		}
		slices.Sort(names)
		words = append(words, map[bool]string{true: "as", false: "into"}[p.Lone]+" "+p.Path+" "+strings.Join(names, " "))
	}
	return strings.Join(words, "; "), nil
}

func TestWhatACopySends(t *testing.T) {
	zipped := compressed(func(w io.Writer) io.WriteCloser { return gzip.NewWriter(w) })
	files := []schema.InputFile{
		{Path: "a.py"}, {Path: "run", Mode: "0755"}, {Path: "src/x/b.py"}, {Path: "src/x/b.md"}, {Path: "fake.tar.gz", Text: "text"},
		{Path: "z.tgz", Bytes: zipped}, {Path: "cut.tgz", Bytes: zipped[:len(zipped)-4]},
		{Path: "z.bz2", Bytes: must(base64.StdEncoding.DecodeString("QlpoOTFBWSZTWYzEmGcAAG77gMiAABBAAPWAACBmIR4AAAggAFRCDQAAxBIoQDQwQfV1gJA4oQh4nmaEskCGDMbxm0SYikBBuNU0RMBDNOuQ1JZiIgHxdyRThQkIzEmGcA=="))},
		{Path: "z.zst", Bytes: compressed(func(w io.Writer) io.WriteCloser { return must(zstd.NewWriter(w)) })},
	}
	for line, want := range map[string]string{
		"COPY a.py /to":                      "as /to a.py:644",
		"COPY a.py /to/":                     "into /to a.py:644",
		"COPY *.py run ../none* /to":         "into /to a.py:644 run:755",
		"COPY none* /to":                     "",
		"COPY --exclude=**/*.md src/x /to":   "into /to b.py:644",
		"COPY --chmod=g+s,o= run /to":        "as /to run:2750",
		"COPY --parents src/*/*.py /to":      "into /to src/x/b.py:644 src/x:755 src:755",
		"COPY --parents src/./x/b.py /to":    "into /to x/b.py:644 x:755",
		"COPY --chmod=600 <<END /to\nx\nEND": "as /to END:600",
		"COPY z.tgz /to":                     "as /to z.tgz:644",
		"ADD z.bz2 /to":                      "into /to in/side:644",
		"ADD z.zst /to":                      "into /to in/side:644",
		"ADD a.py z.tgz fake.tar.gz /to/":    "into /to a.py:644; into /to in/side:644; into /to fake.tar.gz:644",
	} {
		if got := must(sent(t, line, files)); got != want {
			t.Errorf("%s: got %q, want %q", line, got, want)
		}
	}
	if _, err := sent(t, "ADD cut.tgz /to", files); err == nil || !strings.Contains(err.Error(), `"/cut.tgz" cannot be unpacked`) {
		t.Errorf("an archive that is cut short gave %v", err)
	}
}

func TestWhichStepsWantTheUsersPlace(t *testing.T) {
	for script, want := range map[string]bool{
		"useradd -m user": true, "groupadd --gid 1000 node && true": true, "adduser -D -u1000 app": true,
		"useradd --uid=$UID app": true, "useradd -u ${OTHER:-1000} app": true, "useradd -m \\\n 'user'": true,
		"useradd --user-group app": false, "useradd -u 10000 user2": false, "useradd app && chown user /a": false, "usermod -aG sudo user": false,
	} {
		if got := wantsUser(&dockerfile.Run{Args: []string{"sh", "-c", script}, Env: map[string]string{"UID": "1000"}}); got != want {
			t.Errorf("%s: got %v", script, got)
		}
	}
}
