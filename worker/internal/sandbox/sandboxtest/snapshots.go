package sandboxtest

import (
	"crypto/rand"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sandfleet/sandfleet/internal/snapshot"
	"github.com/sandfleet/sandfleet/internal/snapshot/snapshottest"
	"github.com/sandfleet/sandfleet/schema"
	"github.com/sandfleet/sandfleet/worker/internal/engine"
	"github.com/sandfleet/sandfleet/worker/internal/sandbox"
)

var scope = snapshot.Scope{Tenant: "tenant", Tier: schema.TierProcess}

// worker is a rig with its view of the store.
type worker struct {
	rig
	store *snapshot.Store
}

// pair is two workers that share only the store's bucket, and the image.
type pair struct {
	here, there worker
	bucket      string
}

// taken is a snapshot.
type taken struct {
	engine.Saved
	id     string
	stored int64
}

func (r rig) snapshots(t *testing.T) {
	dir, err := os.MkdirTemp("", "tier")
	must(t, err)
	defer os.RemoveAll(dir)
	other := r
	other.driver, err = r.Open(t.Context(), sandbox.Config{Dir: dir, Log: r.log})
	must(t, err)
	defer other.driver.Close()
	other.engine = engine.New(other.driver, r.image, 1, r.log)
	defer other.engine.Close()
	p := pair{bucket: t.TempDir()}
	p.here, p.there = worker{r, snapshottest.Open(t, p.bucket)}, worker{other, snapshottest.Open(t, p.bucket)}
	t.Run("Files", r.long(p.files))
	t.Run("Faults", r.long(p.faults))
	t.Run("LinksToTheHost", r.long(p.linksToTheHost))
	t.Run("Memory", p.memory)
}

func (w worker) save(t *testing.T, n notebook, memory bool) taken {
	t.Helper()
	to := w.store.Begin(scope)
	saved, err := n.Save(t.Context(), to, memory)
	must(t, err)
	return commit(t, to, saved)
}

// pause ends the session.
func (w worker) pause(t *testing.T, n notebook) taken {
	t.Helper()
	to := w.store.Begin(scope)
	saved, _, err := n.Pause(t.Context(), to, true)
	must(t, err)
	defer n.Close()
	return commit(t, to, saved)
}

func commit(t *testing.T, to *snapshot.Writer, saved engine.Saved) taken {
	t.Helper()
	manifest, stored, err := to.Commit(t.Context(), snapshot.Manifest{ID: rand.Text()})
	must(t, err)
	return taken{saved, manifest.ID, stored}
}

func (w worker) origin(t *testing.T, from taken, continues bool) engine.Origin {
	t.Helper()
	parts, err := w.store.Get(t.Context(), scope, from.id)
	must(t, err)
	return engine.Origin{Saved: from.Saved, Parts: parts, Continues: continues, Still: continues}
}

// resume expects the memory to be kept, or not.
func (w worker) resume(t *testing.T, limits schema.Limits, network *engine.Network, from engine.Origin, memory bool) notebook {
	t.Helper()
	s, kept, err := w.engine.Resume(t.Context(), schema.SessionRequest{Limits: limits}, network, true, from)
	must(t, err)
	t.Cleanup(s.Close)
	s.Thaw(t.Context())
	if kept != memory {
		t.Fatalf("memory kept is %t: %s%s", kept, from.WhyNoMemory, s.WhyNoMemory())
	}
	return notebook{s, w.rig}
}

const makeFiles = `set -e
cd /workspace; mkdir -p repo/empty; echo text > "repo/é \$(x)"; ln "repo/é \$(x)" hard; ln -s /etc/passwd soft; mkfifo pipe
truncate -s 3G sparse; echo end >> sparse; head -c 3M /dev/urandom > noise; chmod 0 repo/empty; touch -hd 2001-02-03 * repo/*
echo temporary > /tmp/file; cd /dev/shm; echo shared > file; mkdir -m 750 folder; ln file folder/hard; cp /workspace/noise .; truncate -s 9M sparse`

const changeImage = `set -e
echo changed >> /etc/hosts; rm /usr/bin/tac; rm -r /usr/share/doc; mkdir /usr/share/doc; install -o 7 -g 8 -m 4711 /dev/null /opt/owned`

const listFiles = `cd /workspace; stat -c '%n %F %a %u:%g %h %Y %N' * repo/*; stat -c %s sparse; tail -c 4 sparse; md5sum noise; cat hard /dev/shm/file /tmp/file
md5sum /dev/shm/noise; stat -c '%n %a %u:%g %h %Y' /dev/shm/{*,folder/*}; stat -c %s /dev/shm/sparse
tail -1 /etc/hosts; ls /usr/bin/tac /usr/share/doc 2>&1 | head -3; stat -c '%a %u:%g' /opt/owned 2>&1; true`

func (p pair) files(t *testing.T) {
	n := p.here.open(t, schema.SessionRequest{Limits: schema.Limits{MemoryMB: 64}})
	check{}.verify(t, n.run(t, bash(makeFiles)))
	if p.here.Isolation == "runsc" { // which has named pipes in its memory alone
		check{}.verify(t, n.run(t, bash("rm /workspace/pipe")))
	}
	if p.here.can.Owners {
		check{}.verify(t, n.run(t, asRoot(bash(changeImage))))
	}
	check{}.verify(t, n.run(t, python("x = 1")))
	same := check{stdout: n.run(t, bash(listFiles)).Stdout}
	first := p.here.save(t, n, false)
	equal(t, "memory", first.Memory+first.WhyNoMemory, "")

	t.Run("TheSessionRunsOn", func(t *testing.T) { check{stdout: "1\n"}.verify(t, n.run(t, python("print(x)"))) })
	t.Run("UnchangedFilesStoreNothing", func(t *testing.T) { equal(t, "stored bytes", p.here.save(t, n, false).stored, 0) })
	t.Run("MoveWithMoreMemory", func(t *testing.T) {
		moved := p.there.resume(t, schema.Limits{MemoryMB: 256}, nil, p.there.origin(t, first, true), false)
		same.verify(t, moved.run(t, bash(listFiles)))
		check{stdout: "False\n", also: keepsState(false)}.verify(t, moved.run(t, python("b = b'x' * (128 << 20); print('x' in globals())")))
		check{also: keepsState(true)}.verify(t, moved.run(t, python("open('/workspace/later', 'w').write('later');")))
		back := p.here.resume(t, schema.Limits{}, nil, p.here.origin(t, p.there.save(t, moved, false), false), false)
		check{stdout: "later"}.verify(t, back.run(t, bash("cat /workspace/later; rm /workspace/later")))
		same.verify(t, back.run(t, bash(listFiles)))
	})
	t.Run("EachCaseOfAJobStartsFromIt", func(t *testing.T) {
		req := bash("cat /tmp/file; echo more >> /tmp/file")
		req.Cases = []schema.Case{{}, {}}
		result := p.there.runJob(t.Context(), t, engine.Job{Request: req, From: new(p.there.origin(t, first, false))})
		equal(t, "output", result.Cases[0].Stdout+result.Cases[1].Stdout, "temporary\ntemporary\n")
	})
	t.Run("TooSmallADisk", func(t *testing.T) {
		_, _, err := p.there.engine.Resume(t.Context(), schema.SessionRequest{Limits: schema.Limits{DiskMB: 1}}, nil, true, p.there.origin(t, first, false))
		if refusal, ok := errors.AsType[*schema.Error](err); !ok || !strings.Contains(refusal.Message, "disk_mb") {
			t.Errorf("got %v", err)
		}
	})
}

func (p pair) faults(t *testing.T) {
	n := p.here.open(t, schema.SessionRequest{})
	check{}.verify(t, n.run(t, python("import os; x = 1; open('noise', 'wb').write(os.urandom(3 << 20));")))
	t.Run("FullStore", func(t *testing.T) {
		to := p.here.store.Begin(snapshot.Scope{Tenant: "small", Tier: scope.Tier})
		defer to.Abort()
		to.SetQuota(1 << 20)
		_, err := n.Save(t.Context(), to, true)
		if err == nil {
			_, _, err = to.Commit(t.Context(), snapshot.Manifest{ID: "full"})
		}
		equal(t, "is the quota's", errors.Is(err, snapshot.ErrQuota), true)
		check{stdout: "1\n"}.verify(t, n.run(t, python("print(x)")))
	})
	t.Run("DamagedChunk", func(t *testing.T) {
		chunks := func() []string {
			found, _ := filepath.Glob(filepath.Join(p.bucket, string(scope.Tier), scope.Tenant, "chunks", "*"))
			return found
		}
		older := strings.Join(chunks(), " ")
		saved := p.here.save(t, n, false)
		for _, chunk := range chunks() {
			if info, _ := os.Stat(chunk); info.Size() > 1<<19 && !strings.Contains(older, chunk) {
				must(t, os.Truncate(chunk, 100))
			}
		}
		_, _, err := p.there.engine.Resume(t.Context(), schema.SessionRequest{}, nil, true, p.there.origin(t, saved, true))
		if !errors.Is(err, snapshot.ErrDamaged) {
			t.Errorf("got %v", err)
		}
	})
}
