package sandboxtest

import (
	"archive/tar"
	"bytes"
	"os"
	"testing"

	"github.com/sandfleet/sandfleet/worker/internal/engine"
	"github.com/sandfleet/sandfleet/worker/internal/sandbox"
)

// linksToTheHost starts from a layer with links where a driver or a runtime mounts and writes.
func (p pair) linksToTheHost(t *testing.T) {
	outside, err := os.MkdirTemp("", "outside")
	must(t, err)
	defer os.RemoveAll(outside)
	must(t, os.Chmod(outside, 0o777))
	must(t, os.WriteFile(outside+"/canary", []byte("canary"), 0o644))

	var layer bytes.Buffer
	w := tar.NewWriter(&layer)
	for _, name := range []string{"dev", "proc", "run", "sys", "tmp"} {
		must(t, w.WriteHeader(&tar.Header{Typeflag: tar.TypeSymlink, Name: name, Linkname: outside}))
	}
	for _, name := range []string{"etc/hostname", "etc/hosts", "etc/resolv.conf"} {
		must(t, w.WriteHeader(&tar.Header{Typeflag: tar.TypeSymlink, Name: name, Linkname: outside + "/canary"}))
	}
	must(t, w.Close())
	to := p.here.store.Begin(scope)
	must(t, to.Put(t.Context(), sandbox.FilesPart, &layer))
	from := p.here.origin(t, commit(t, to, engine.Saved{}), false)

	req := bash(`exec 2> /dev/null; cat /{dev,proc,run,sys,tmp}/canary /etc/{hostname,hosts,resolv.conf}; touch /{dev,proc,run,sys,tmp}/new; readlink /etc/hosts`)
	check{stdout: outside + "/canary\n"}.verify(t, p.here.runJob(t.Context(), t, engine.Job{Request: req, From: &from}))
	files, _ := os.ReadDir(outside)
	canary, _ := os.ReadFile(outside + "/canary")
	equal(t, "the number of files outside", len(files), 1)
	equal(t, "the file outside", string(canary), "canary")
}
