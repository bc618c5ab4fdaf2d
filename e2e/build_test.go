//go:build linux

package e2e

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/sandfleet/sandfleet/client"
	"github.com/sandfleet/sandfleet/e2e/fleettest"
	"github.com/sandfleet/sandfleet/schema"
)

// buildFleet starts a fleet on the image base.
func buildFleet(t *testing.T, args ...string) *fleettest.Fleet {
	t.Helper()
	if os.Geteuid() != 0 {
		t.Skip("files keep their owners only on a worker that is root")
	}
	return fleettest.Dev(t, append([]string{"--image", "base"}, args...)...)
}

// buildOK returns the image, and a letter for each step: c if it was cached, and r if it ran.
func buildOK(t *testing.T, c *client.Client, req schema.ImageRequest) (image schema.Image, steps string) {
	t.Helper()
	var log strings.Builder
	image, err := c.StreamImage(t.Context(), req, func(e schema.Event) { log.WriteString(e.Text) })
	if err != nil {
		t.Fatalf("%v\n%s", err, log.String())
	}
	for _, step := range image.Steps {
		steps += map[bool]string{true: "c", false: "r"}[step.Cached]
	}
	return image, steps
}

func buildFails(t *testing.T, c *client.Client, req schema.ImageRequest, code schema.Code, line int, says string) schema.Error {
	t.Helper()
	_, err := c.CreateImage(t.Context(), req)
	refusal, ok := errors.AsType[*schema.Error](err)
	if !ok || refusal.Code != code || refusal.Line != line || !strings.Contains(refusal.Message, says) {
		t.Fatalf("got %#v, want %s at line %d with %q", err, code, line, says)
	}
	return *refusal
}

// imagePrints runs a script in a session of an image.
func imagePrints(t *testing.T, c *client.Client, image, script, want string) {
	t.Helper()
	s := open(t, c, schema.SessionRequest{Image: image})
	result, err := s.Run(t.Context(), schema.Request{Language: schema.Bash, Code: script})
	if err != nil || result.Stdout != want {
		t.Errorf("got %q, stderr %q and error %v, want %q", result.Stdout, result.Stderr, err, want)
	}
	check(t, s.Delete(t.Context()))
}

func noBuildSessions(t *testing.T, c *client.Client) bool {
	t.Helper()
	sessions, err := c.Sessions(t.Context())
	check(t, err)
	return len(sessions) == 0
}

func zippedTar(t *testing.T, name, content string) []byte {
	var out bytes.Buffer
	zipped := gzip.NewWriter(&out)
	archive := tar.NewWriter(zipped)
	check(t, archive.WriteHeader(&tar.Header{Name: name, Mode: 0o644, Size: int64(len(content))}))
	_, err := io.WriteString(archive, content)
	check(t, errors.Join(err, archive.Close(), zipped.Close()))
	return out.Bytes()
}

const everyInstruction = `ARG BASE=base
FROM ${BASE} AS tools
ARG WORD=default
RUN useradd -m -u 1500 maker && mkdir -m 711 /out && chown maker /out
USER maker
RUN <<END
#!/usr/bin/env python3
import os
open("/out/made", "w").write(os.environ["WORD"] + " " + os.environ["HOME"] + "\n")
END

FROM tools AS more
RUN ln /out/made /out/twin

FROM base
SHELL ["/bin/bash", "-c"]
ENV GREETING="hello there"
USER user
WORKDIR /srv/app
COPY --chown=user . .
COPY --from=more /out /out
COPY --from=base /etc/debian_version copied
ADD data.tgz /unpacked
COPY --chmod=755 <<END /usr/local/bin/greet
#!/bin/sh
echo $GREETING
END
RUN [[ -z $WORD ]] && greet >greeted
`

func everyInstructionBuilds(t *testing.T, c *client.Client) schema.ImageRequest {
	req := schema.ImageRequest{
		Name: "app", Dockerfile: everyInstruction, BuildArgs: map[string]string{"WORD": "given"},
		Files: []schema.InputFile{
			{Path: "src/a.py", Text: "one"}, {Path: "secret"}, {Path: ".dockerignore", Text: "secret"}, {Path: "data.tgz", Bytes: zippedTar(t, "in/side", "packed\n")},
		},
	}
	if _, steps := buildOK(t, c, req); steps != "rrrrrrrrrr" {
		t.Errorf("the steps were %s", steps)
	}
	imagePrints(t, c, "app", "pwd; echo *; cat greeted /out/twin /unpacked/in/side; stat -c '%u %a' . src/a.py copied /out; stat -c '%u %h' /out/made; grep -c maker /etc/passwd",
		"/srv/app\ncopied data.tgz greeted src\nhello there\ngiven /home/maker\npacked\n1000 755\n1000 644\n0 644\n1500 711\n1500 2\n0\n")
	return req
}

// The checks share a fleet, since its first build has to publish the base.
func TestBuild(t *testing.T) {
	t.Parallel()
	fleet := buildFleet(t)
	c := connect(t, fleet.URL)
	t.Run("CachesEachStep", func(t *testing.T) { buildsCacheEachStep(t, fleet, c) })
	t.Run("ThatFailsKeepsTheOldName", func(t *testing.T) { failedBuildsKeepTheName(t, c) })
	t.Run("LeavesOutWhatThePlatformAdds", func(t *testing.T) { buildsLeaveOutThePlatform(t, c) })
}

func buildsCacheEachStep(t *testing.T, fleet *fleettest.Fleet, c *client.Client) {
	req := everyInstructionBuilds(t, c)
	first, err := c.Image(t.Context(), "app")
	check(t, err)

	saves := strings.Count(fleet.Log(), "act=snapshot")
	lower := strings.NewReplacer("FROM ", "from ", " AS ", " as ", "RUN ", "run ", "COPY ", "copy ", "ENV ", "env ", "USER ", "user ").Replace(everyInstruction)
	for _, text := range []string{everyInstruction, strings.ReplaceAll(everyInstruction, "\n", "\r\n"), "\ufeff" + everyInstruction, lower} {
		again := req
		again.Name, again.Dockerfile = "again", text
		if image, steps := buildOK(t, c, again); image.Digest != first.Digest || steps != "cccccccccc" {
			t.Errorf("%.30q gave %s with the steps %s, after %s", text, image.Digest, steps, first.Digest)
		}
	}
	if now := strings.Count(fleet.Log(), "act=snapshot"); now != saves || saves == 0 {
		t.Errorf("sandboxes had been saved %d times, and after cached builds %d", saves, now)
	}

	for _, change := range []struct {
		make func()
		want string
	}{
		{func() { req.Files[1].Text = "ignored" }, "cccccccccc"},
		{func() { req.Dockerfile += "RUN cat greeted src/a.py >both\n" }, "ccccccccccr"},
		{func() { req.Files[0].Text = "two" }, "ccccrrrrrrr"},
		{func() { req.Name, req.Target, req.NoCache = "tools", "tools", true }, "rr"},
	} {
		change.make()
		if _, steps := buildOK(t, c, req); steps != change.want {
			t.Errorf("the steps were %s, want %s", steps, change.want)
		}
	}
	imagePrints(t, c, "app", "cat both", "hello there\ntwo")
	if snapshots, err := c.Snapshots(t.Context()); err != nil || len(snapshots) > 0 || !noBuildSessions(t, c) {
		t.Errorf("builds left sessions, or the snapshots %v (%v)", snapshots, err)
	}
}

func TestBuildOnTheContainerTier(t *testing.T) {
	if testing.Short() {
		t.Skip("-short leaves builds to the process tier")
	}
	t.Parallel()
	everyInstructionBuilds(t, connect(t, buildFleet(t, "--tiers", "container", "--allow-old-runc").URL))
}

func failedBuildsKeepTheName(t *testing.T, c *client.Client) {
	const start = "FROM base\nRUN echo old >/mark\n"
	old, _ := buildOK(t, c, schema.ImageRequest{Name: "kept", Dockerfile: start})
	with := func(lines string, limits schema.Limits) schema.ImageRequest {
		return schema.ImageRequest{Name: "kept", Dockerfile: start + lines, Limits: limits}
	}
	failure := buildFails(t, c, with("RUN echo said; echo why >&2; exit 7", schema.Limits{}), schema.CodeBuildFailed, 3, "exit 7: it ended with exit code 7")
	if failure.Output != "said\nwhy\n" {
		t.Errorf("the output is %q", failure.Output)
	}
	buildFails(t, c, with("RUN sleep 9999", schema.Limits{TimeoutMS: 200}), schema.CodeBuildFailed, 3, "limits.timeout_ms")
	buildFails(t, c, with(`RUN python3 -c "b'x' * (200 << 20)"`, schema.Limits{MemoryMB: 64}), schema.CodeBuildFailed, 3, "limits.memory_mb")
	buildFails(t, c, with("USER absent\nRUN true", schema.Limits{}), schema.CodeBuildFailed, 4, `"absent" is no account`)
	buildFails(t, c, with("FROM base\nCOPY --from=0 /absent /", schema.Limits{}), schema.CodeBuildFailed, 4, "/absent")
	buildFails(t, c, with("RUN --mount=type=cache,target=/a true", schema.Limits{}), schema.CodeInvalidRequest, 3, "--mount")
	buildFails(t, c, with("FROM registry.invalid/absent", schema.Limits{}), schema.CodeInvalidRequest, 3, `registries = ["registry.invalid"]`)

	ctx, hangUp := context.WithCancel(t.Context())
	_, err := c.StreamImage(ctx, with("RUN echo $((6*7)); sleep 9999", schema.Limits{}), func(e schema.Event) {
		if e.Text == "42\n" {
			hangUp()
		}
	})
	if hangUp(); !errors.Is(err, context.Canceled) {
		t.Errorf("hanging up gave %v", err)
	}
	eventually(t, "the build's session is deleted", func() bool { return noBuildSessions(t, c) })
	if now, err := c.Image(t.Context(), "kept"); err != nil || now.Digest != old.Digest {
		t.Errorf("the name went from %s to %s (%v)", old.Digest, now.Digest, err)
	}
}

// topLayer returns the entries of an exported image's last layer, with their contents.
func topLayer(t *testing.T, c *client.Client, name string) map[string]string {
	t.Helper()
	entries := func(from io.Reader) (all map[string]string, last string) {
		all = map[string]string{}
		for archive := tar.NewReader(from); ; {
			h, err := archive.Next()
			if errors.Is(err, io.EOF) {
				return all, last
			}
			check(t, err)
			if last = ""; h.Size < 1<<20 {
				content, err := io.ReadAll(archive)
				check(t, err)
				last = string(content)
			}
			all[h.Name] = last
		}
	}
	exported, to := io.Pipe()
	defer exported.Close()
	go func() { to.CloseWithError(c.ExportImage(t.Context(), name, to)) }()
	_, layer := entries(exported)
	all, _ := entries(strings.NewReader(layer))
	return all
}

func buildsLeaveOutThePlatform(t *testing.T, c *client.Client) {
	buildOK(t, c, schema.ImageRequest{Name: "bare", Dockerfile: "FROM scratch\nCOPY a /tmp/\nWORKDIR /w", Files: []schema.InputFile{{Path: "a"}}})
	if names := slices.Sorted(maps.Keys(topLayer(t, c, "bare"))); fmt.Sprint(names) != "[./ tmp/ tmp/a w/]" {
		t.Errorf("the layer has %q", names)
	}
	if testing.Short() {
		t.Skip("-short does not export the base, again and again, to see its accounts")
	}

	buildOK(t, c, schema.ImageRequest{Name: "added", Dockerfile: "FROM base\nRUN useradd app && touch /etc/sudoers.d/* && chown user /srv"})
	layer := topLayer(t, c, "added")
	for name, content := range layer {
		if strings.Contains(content, "\nuser:") || strings.Contains(name, "sandfleet") || strings.HasPrefix(name, "home") {
			t.Errorf("the layer has %s with %q", name, content)
		}
	}
	if !strings.Contains(layer["etc/passwd"], "\napp:") {
		t.Errorf("its accounts are %q", layer["etc/passwd"])
	}
	imagePrints(t, c, "added", "id -un; id -u app; sudo id -u", "user\n1001\n0\n")

	for _, first := range []string{"groupadd -g 1000 user", "userdel user && groupadd -f -g 1000 user"} {
		buildOK(t, c, schema.ImageRequest{Name: "taken", Dockerfile: "FROM base\nRUN " + first + "\nRUN useradd -u 1000 -g user -s /bin/bash user"})
		if accounts := topLayer(t, c, "taken")["etc/passwd"]; !strings.Contains(accounts, "\nuser:x:1000:1000:") {
			t.Errorf("after %s, a Dockerfile's own user is not among %q", first, accounts)
		}
	}
}
