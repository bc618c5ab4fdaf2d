//go:build linux

package e2e

import (
	"cmp"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/sandfleet/sandfleet/client"
	"github.com/sandfleet/sandfleet/e2e/fleettest"
	"github.com/sandfleet/sandfleet/schema"
)

const writeNoise = "import os\nwith open('noise', 'wb') as f: f.write(os.urandom(2 << 20))"

// objects lists the files of a blob store that is a folder.
func objects(t *testing.T, dir, pattern string) []string {
	t.Helper()
	files, err := filepath.Glob(filepath.Join(dir, pattern))
	check(t, err)
	return files
}

func TestSnapshotsInABucket(t *testing.T) {
	t.Parallel()
	bus, dir := fleettest.NATS(t), t.TempDir()
	policy := fleettest.PolicyFile(t, tenantBlock("a", "")+tenantBlock("small", "max_store_mb = 3"))
	dispatcher := fleettest.Dispatcher(t, bus, "--blob-store", "file://"+dir, "--collect-every", "100ms", "--config", policy)
	// No chunk of noise is read from so small a cache.
	fleettest.Worker(t, bus, "--blob-store", "file://"+dir, "--cache-mb", "1")
	c, small := connect(t, dispatcher.URL, client.WithAPIKey("a-key")), connect(t, dispatcher.URL, client.WithAPIKey("small-key"))
	filesOnly := schema.SnapshotRequest{Memory: new(false)}

	t.Run("the quota refuses, and the session runs on", func(t *testing.T) {
		s := open(t, small, schema.SessionRequest{})
		mark(t, s, "one")
		cell(t, s, writeNoise)
		first, err := s.Snapshot(t.Context(), filesOnly)
		check(t, err)
		cell(t, s, writeNoise)
		refused(t, failure(s.Snapshot(t.Context(), filesOnly)), schema.CodeStoreFull)
		refused(t, failure(s.Pause(t.Context(), schema.PauseRequest{})), schema.CodeStoreFull)
		refused(t, failure(s.Fork(t.Context(), schema.ForkRequest{})), schema.CodeStoreFull)
		expectMark(t, s, "one")
		check(t, small.DeleteSnapshot(t.Context(), first.ID))
		check(t, failure(s.Pause(t.Context(), schema.PauseRequest{Memory: new(false)})))
	})

	t.Run("missing chunks leave sessions as they were", func(t *testing.T) {
		s, other := open(t, c, schema.SessionRequest{}), open(t, c, schema.SessionRequest{})
		mark(t, s, "one")
		mark(t, other, "other")
		cell(t, s, writeNoise)
		pause(t, s)
		taken := snapshot(t, s)
		chunks, aside := filepath.Join(dir, "process/a/chunks"), filepath.Join(t.TempDir(), "chunks")
		check(t, os.Rename(chunks, aside))
		refused(t, failure(s.Resume(t.Context())), schema.CodeSnapshotDamaged)
		refused(t, failure(other.Rollback(t.Context(), taken.ID)), schema.CodeSnapshotDamaged)
		if job := expect(t, c, submit(t, c, schema.Request{Snapshot: taken.ID}), schema.StatusLost); !strings.Contains(job.Reason, "missing") {
			t.Errorf("the job gave %+v", job)
		}
		check(t, os.Rename(aside, chunks))
		expectMark(t, s, "one")
		expectMark(t, other, "other")
		check(t, c.DeleteSnapshot(t.Context(), taken.ID))
	})

	t.Run("the store is empty once all is deleted", func(t *testing.T) {
		s := open(t, c, schema.SessionRequest{SnapshotEveryMS: 100})
		// These are what a worker and a dispatcher leave if they die between two steps.
		for _, stray := range []string{s.ID() + "_unnamed", "nm-" + strings.Repeat("a", 26)} {
			manifest := objects(t, dir, "process/a/manifests/"+s.ID()+"_*")[0]
			check(t, os.WriteFile(filepath.Join(filepath.Dir(manifest), stray), []byte("stray"), 0o600))
		}
		check(t, s.Delete(t.Context()))
		eventually(t, "the store is empty", func() bool { return len(objects(t, dir, "*/*/*/*")) == 0 })
	})
}

func TestSnapshotOfAPausedSessionSharesItsChunksAndExpires(t *testing.T) {
	t.Parallel()
	c := connect(t, fleettest.Dev(t, "--snapshot-ttl", "3s").URL)
	s := open(t, c, schema.SessionRequest{})
	mark(t, s, "one")
	cell(t, s, writeNoise)
	pause(t, s)
	taken := snapshot(t, s)
	if taken.StoredBytes > 1<<16 {
		t.Errorf("the snapshot of a paused session stored %d bytes", taken.StoredBytes)
	}
	eventually(t, "it expires", func() bool { return is(failure(c.Snapshot(t.Context(), taken.ID)), schema.CodeNotFound) })
	expectMark(t, s, "one")
}

func TestSnapshotStartsOnAnotherTierAndWithOtherLimits(t *testing.T) {
	t.Parallel()
	if os.Geteuid() != 0 {
		t.Skip("the container tier needs root")
	}
	dir, policy := t.TempDir(), fleettest.PolicyFile(t, tenantBlock("a", ""))
	fleet := fleettest.Dev(t, "--tiers", "process,container", "--image", "base", "--allow-old-runc", "--blob-store", "file://"+dir, "--config", policy)
	c := connect(t, fleet.URL, client.WithAPIKey("a-key"))
	s := open(t, c, schema.SessionRequest{Tier: schema.TierProcess, Limits: schema.Limits{MemoryMB: 300}})
	mark(t, s, "one")
	taken := snapshot(t, s)
	pause(t, s)

	for _, req := range []schema.SessionRequest{{Limits: schema.Limits{MemoryMB: 700}}, {Tier: schema.TierContainer}} {
		req.Snapshot = taken.ID
		other := open(t, c, req)
		info := other.Created()
		if *info.MemoryKept || info.Tier != cmp.Or(req.Tier, taken.Tier) || info.Limits.MemoryMB != cmp.Or(req.Limits.MemoryMB, 300) {
			t.Errorf("%+v gave %+v", req, info)
		}
		expectMark(t, other, "one")
		if req.Tier != "" {
			mark(t, other, "two")
			taken = snapshot(t, other)
		}
	}

	check(t, os.WriteFile(policy, []byte(tenantBlock("a", `minimum_tier = "container"`)), 0o600))
	fleet.Signal(syscall.SIGHUP)
	logged(t, fleet.Process, "reloaded the policy")
	refused(t, failure(c.Run(t.Context(), schema.Request{Snapshot: taken.ID, Tier: schema.TierProcess})), schema.CodeForbidden)
	if copies := objects(t, dir, "process/a/manifests/"+taken.ID); len(copies) > 0 {
		t.Errorf("a refused job left %q", copies)
	}
	// The policy now forbids the paused session, whose files still have a way out.
	refused(t, failure(s.Resume(t.Context())), schema.CodeForbidden)
	taken = snapshot(t, s)
	job := expect(t, c, submit(t, c, schema.Request{Snapshot: taken.ID, Command: []string{"cat", "word"}}), schema.StatusOK)
	if list, err := c.Snapshots(t.Context()); err != nil || len(list) != 3 || job.Stdout != "one" || job.Tier != schema.TierContainer {
		t.Errorf("the job gave %+v, and the snapshots are %+v, with error %v", job, list, err)
	}
	check(t, c.DeleteSnapshot(t.Context(), taken.ID))
	if copies := objects(t, dir, "*/a/manifests/"+taken.ID); len(copies) > 0 {
		t.Errorf("deleting left %q", copies)
	}
}
