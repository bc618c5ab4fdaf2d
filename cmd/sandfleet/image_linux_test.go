package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/sandfleet/sandfleet/e2e/fleettest"
	"github.com/sandfleet/sandfleet/internal/hosttest"
	"github.com/sandfleet/sandfleet/schema"
	"github.com/sandfleet/sandfleet/vmimages"
)

func TestImageCommands(t *testing.T) {
	busybox, err := os.ReadFile("/bin/busybox")
	hosttest.Need(t, err)
	t.Setenv(vmimages.StoreEnv, t.TempDir())
	fleet := fleettest.Dev(t, "--slots", "4")
	s := shell{t, fleet.URL, t.TempDir()}
	s.write("tiny.tar", string(fleettest.Archive(t, fleettest.Layer(t, map[string]string{"bin/busybox": string(busybox), "bin/sh": string(busybox)}))))
	local := s.output("image", "import", "tiny.tar")
	if pushed := s.expect(0, "Uploading layer", "", "image", "push", "tiny"); os.Geteuid() == 0 {
		s.same(pushed, local)
		s.same(s.expect(0, "", "", "image", "push", "tiny"), local)
	}
	for transport, url := range map[string]string{"http": fleet.URL, "nats": fleet.NATSURL} {
		t.Run(transport+"/names", func(t *testing.T) { imagesAreNamed(shell{t, url, t.TempDir()}) })
		t.Run(transport+"/builds", func(t *testing.T) { foldersAreBuilt(shell{t, url, t.TempDir()}) })
	}
	t.Run("refusals", func(t *testing.T) { imageCommandsRefuse(shell{t, fleet.URL, t.TempDir()}) })
}

// output returns the stdout of a command that succeeds, whatever it says on stderr.
func (s shell) output(args ...string) string {
	s.Helper()
	var stderr strings.Builder
	cmd := s.command(args...)
	cmd.Stderr = &stderr
	stdout, err := cmd.Output()
	if err != nil {
		s.Fatalf("%q: %v: %s", args, err, &stderr)
	}
	return string(stdout)
}

func (s shell) inImage(image, script string) string {
	s.Helper()
	return s.expect(0, "", "", "run", "--image", image, "--command", "--", "/bin/sh", "-c", script)
}

func (s shell) mkdir(name string) {
	if err := os.MkdirAll(filepath.Join(s.dir, name), 0o755); err != nil {
		s.Fatal(err)
	}
}

func imagesAreNamed(s shell) {
	digest := answerOf[schema.Image](s, "image", "get", "tiny").Digest
	s.same(s.expect(0, "", "", "image", "tag", "tiny", "team/tiny:v2", "--label", "a=b"), "team/tiny:v2 "+digest+"\n")
	s.shows(s.expect(0, "", "", "image", "list", "--fleet"), "team/tiny:v2", digest[:19], "fleet")
	s.shows(s.expect(0, "", "", "image", "list"), "OWNERS", "tiny")

	s.expect(0, "saved team-tiny-v2.tar", "", "image", "export", "team/tiny:v2")
	s.same(s.expect(0, "", "", "image", "export", "team/tiny:v2", "-o", "-"), s.read("team-tiny-v2.tar"))
	s.output("image", "import", "team-tiny-v2.tar")
	s.same(s.output("image", "push", "team-tiny-v2", "--name", "back"), "back "+digest+"\n")

	s.expect(0, "", "", "image", "remove", "--fleet", "team/tiny:v2")
	s.write("team-tiny-v2.tar", "old")
	s.expect(1, "there is no image", "", "image", "export", "team/tiny:v2")
	if left, _ := os.ReadDir(s.dir); len(left) != 1 || s.read("team-tiny-v2.tar") != "old" {
		s.Errorf("a failed export left %v", left)
	}

	id := strings.TrimSpace(s.expect(0, "", "", "session", "create", "--image", "tiny"))
	s.expect(0, "", "", "session", "run", id, "--command", "--", "/bin/sh", "-c", "echo kept >/home/user/word")
	s.output("image", "commit", strings.TrimSpace(s.output("session", "snapshot", id, "--memory=false")), "prepared")
	s.expect(0, "", "", "session", "delete", id)
	s.same(s.expect(0, "", "", "run", "--disk", "--image", "prepared", "--command", "--", "/bin/busybox", "cat", "word"), "kept\n")
}

func foldersAreBuilt(s shell) {
	if os.Geteuid() != 0 {
		s.Skip("a build's steps need a worker that is root")
	}
	const dockerfile = "FROM tiny AS first\nARG WORD\nCOPY . /src\nRUN echo $WORD >/word; echo $((6 * 7))\nFROM first\nRUN exit 3\n"
	s.mkdir("My App")
	s.write("My App/Dockerfile", dockerfile)
	s.write("My App/.dockerignore", "secret\nDockerfile\n")
	s.write("My App/secret", "")
	s.write("My App/code", s.Name())
	built := s.expect(0, "Uploading the folder", "", "image", "build", "My App", "--target", "first", "--build-arg", "WORD=a,b")
	s.shows(built, "my-app sha256:")
	s.same(s.inImage("my-app", "busybox ls /src; busybox cat /word"), "code\na,b\n")

	wide, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(strings.ReplaceAll(dockerfile, "\n", "\r\n"))
	if err != nil {
		s.Fatal(err)
	}
	s.write("Wide", wide)
	s.same(s.output("image", "build", "-f", "Wide", "-t", "my-app", "My App", "--target", "first", "--build-arg", "WORD=a,b"), built)

	failed, _ := s.command("image", "build", "My App").CombinedOutput()
	if s.shows(string(failed), "42\n", "line 6", "exit code 3"); strings.Contains(string(failed), "Uploading") {
		s.Errorf("the folder was uploaded again:\n%s", failed)
	}
	s.shows(s.expect(1, "exit code 1", "\ufeffFROM tiny\nRUN exit 1", "image", "build", "-f", "-", "My App", "--json"), `"code":"build_failed"`, `"line":2`)
}

func imageCommandsRefuse(s shell) {
	s.mkdir("empty")
	s.mkdir("base")
	s.write("latin", "FROM tiny\n# caf\xe9")
	s.write("huge", strings.Repeat("#\n", 3<<20))
	s.write("blank", "\r\n")
	s.expect(1, "no file empty/Dockerfile", "", "image", "build", "empty")
	s.expect(1, "none is not a folder", "", "image", "build", "-f", "latin", "none")
	s.expect(1, "line 2 is not UTF-8", "", "image", "build", "-f", "latin", "empty")
	s.expect(1, "may have 1048576 bytes", "", "image", "build", "-f", "huge", "empty")
	s.expect(1, "it is empty", "", "image", "build", "-f", "blank", "empty")
	s.expect(1, "lower-case", "FROM tiny", "image", "build", "-f", "-", "-t", "Big", "empty")
	s.expect(1, "--no-cache is for a Dockerfile", "", "image", "build", "base", "--no-cache")
	s.expect(1, "keep their names", "", "image", "build", "base", "--name", "mine")
	s.expect(1, "--tier goes with --fleet", "", "image", "import", "a.tar", "--tier", "process")
	s.expect(1, "only from a registry", "", "image", "import", "--fleet", "./latin")
	s.expect(1, "not installed", "", "image", "push", "none")
	s.expect(1, "the new name", "", "image", "tag", "tiny")
	s.expect(1, "is a directory", "", "image", "export", "tiny", "-o", "empty")
}
