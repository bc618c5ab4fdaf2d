//go:build linux

package worker

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sandfleet/sandfleet/e2e/fleettest"
	"github.com/sandfleet/sandfleet/internal/queue"
	"github.com/sandfleet/sandfleet/schema"
)

// stubLoader fetches at once, but for an image whose name begins with "slow".
type stubLoader struct {
	stub *stub
	// arrived lets the slow ones end.
	arrived         chan struct{}
	loads, unloads  atomic.Int64
	abandoned       atomic.Int64
	failing, isFull atomic.Bool
	// stubs holds the runner of each image, by name.
	stubs sync.Map
}

type unloading struct {
	*stub
	count *atomic.Int64
}

func (u unloading) Close() error { u.count.Add(1); return nil }

// pushed holds the name of each digest.
var pushed sync.Map

func (l *stubLoader) Check(ctx context.Context) error { return l.stub.Ready(ctx) }

func (l *stubLoader) Load(ctx context.Context, pin queue.Pin) (*pool, error) {
	known, _ := pushed.Load(pin.Digest)
	name := known.(string)
	if l.loads.Add(1); l.failing.Load() {
		return nil, unfetched{errors.New("the disk is full")}
	}
	if strings.HasPrefix(name, "slow") {
		select {
		case <-l.arrived:
		case <-ctx.Done():
			l.abandoned.Add(1)
			return nil, ctx.Err()
		}
	}
	s := &stub{started: l.stub.started}
	s.broken.Store(strings.HasPrefix(name, "broken") || l.stub.broken.Load())
	l.stubs.Store(name, s)
	p := newPool(queue.Pool{Tier: schema.TierProcess, Image: name}, unloading{s, &l.unloads})
	p.digest = pin.Digest
	return p, nil
}

func (l *stubLoader) Cached() []queue.Pin  { return nil }
func (l *stubLoader) Usage() (int64, bool) { return 0, l.isFull.Load() }
func (l *stubLoader) Isolation() string    { return "stub" }
func (l *stubLoader) Memory() string       { return "stub" }
func (l *stubLoader) Close() error         { return nil }

func (r *rig) fetcher(o Options, names ...queue.Pool) (*Worker, *stubLoader) {
	l := &stubLoader{arrived: make(chan struct{})}
	r.loader = func(s *stub) loader { l.stub = s; return l }
	defer func() { r.loader = nil }()
	w, _ := r.worker(o, names...)
	return w, l
}

func catalogueRig(t *testing.T) (*rig, caller) {
	t.Parallel()
	r := newRig(t, tenant("a", "allow_builds = true")+tenant("b", "allow_builds = true")+
		`operator "o" { api_key_sha256 = ["`+fleettest.KeyHash("o")+`"] }`)
	return r, r.as("a")
}

// push makes an image that has Python, and that differs with its name and content.
func (c caller) push(name string, content ...string) schema.Image {
	c.r.Helper()
	layer := fleettest.Layer(c.r, map[string]string{"usr/bin/python3": fmt.Sprint(name, content)})
	image, err := fleettest.PushLayers(c.r, c.Client, schema.ImageRequest{Name: name}, layer)
	c.r.must(err)
	pushed.Store(image.Digest, name)
	return image
}

func (c caller) on(image string) string { return c.submit(schema.Request{Code: "1", Image: image}) }

func TestJobsShareOneFetchAndBlockNoOther(t *testing.T) {
	r, a := catalogueRig(t)
	w, l := r.fetcher(Options{Slots: 1})
	a.push("slow")
	a.push("quick")
	var waiting []string
	for range 20 {
		waiting = append(waiting, a.on("slow"))
	}
	a.expect(a.on("quick"), schema.StatusOK)
	a.expect(a.on(""), schema.StatusOK)
	if n := inStage(fetching, w); n != len(waiting) || a.status(waiting[0]) != schema.StatusQueued {
		t.Fatalf("%d jobs wait for the image, and the first is %s", n, a.status(waiting[0]))
	}
	close(l.arrived)
	for _, id := range waiting {
		if result := a.expect(id, schema.StatusOK); result.Attempt != 1 {
			t.Errorf("waiting cost an attempt: %+v", result)
		}
	}
	if l.loads.Load() != 2 {
		t.Errorf("two images took %d loads", l.loads.Load())
	}
}

func TestATenantsFetchesAreBoundedAndHoldBackNoOtherTenant(t *testing.T) {
	r, a := catalogueRig(t)
	w, l := r.fetcher(Options{Slots: 2})
	var ids []string
	for n := range maxFetchingImages + 3 {
		ids = append(ids, a.on(a.push(fmt.Sprint("slow", n)).Name))
	}
	b := r.as("b")
	b.expect(b.on(b.push("quick").Name), schema.StatusOK)
	r.eventually("the lane is held back", func() bool { return inStage(fetching, w) == maxFetchingImages })
	close(l.arrived)
	for _, id := range ids {
		a.expect(id, schema.StatusOK)
	}
}

func TestAJobThatWaitsForItsImageCanEnd(t *testing.T) {
	r, a := catalogueRig(t)
	w, l := r.fetcher(Options{})
	a.push("slow")
	a.expect(a.on(a.push("quick").Name), schema.StatusOK)
	if result := a.expect(a.submit(schema.Request{Code: "1", Image: "slow", QueueTimeoutMS: 1500}), schema.StatusExpired); !strings.Contains(result.Reason, "fetched") {
		t.Errorf("the reason is %q", result.Reason)
	}
	r.eventually("the fetch stops", func() bool { return l.abandoned.Load() == 1 })
	canceled := a.on("slow")
	r.eventually("the job waits", func() bool { return inStage(fetching, w) == 1 })
	_, err := a.Cancel(t.Context(), canceled)
	r.must(err)
	if a.expect(canceled, schema.StatusCanceled).ImageDigest == "" {
		t.Error("the result has no digest")
	}

	moved := a.on("slow")
	r.eventually("the next job waits", func() bool { return l.loads.Load() == 4 })
	r.must(w.Stop(t.Context()))
	_, other := r.fetcher(Options{Name: "other"})
	close(other.arrived)
	if result := a.expect(moved, schema.StatusOK); result.Worker != "other" || result.Attempt != 1 {
		t.Errorf("after its worker stopped, got %+v", result)
	}
}

func TestAJobKeepsTheDigestThatItWasAcceptedWith(t *testing.T) {
	r, a := catalogueRig(t)
	r.fetcher(Options{Slots: 1})
	first := a.push("app", "1")
	a.hold("busy")
	busy, queued := r.next(), a.on("app")
	// Another dispatcher knows of each change at once.
	second, elsewhere := a.push("app", "2"), r.through(r.dispatcher(), "a")
	later, keyed := elsewhere.on("app:latest"), schema.Request{Code: "1", Image: "app", IdempotencyKey: "k"}
	keyedID := a.submit(keyed)
	r.must(a.DeleteImage(t.Context(), "app"))
	_, err := elsewhere.Submit(t.Context(), schema.Request{Code: "1", Image: "app"})
	if r.refused(err, schema.CodeUnavailable).Field != "image" || a.submit(keyed) != keyedID {
		t.Errorf("after the deletion, got %v", err)
	}
	close(busy.release)
	if a.expect(queued, schema.StatusOK).ImageDigest != first.Digest || a.expect(later, schema.StatusOK).ImageDigest != second.Digest {
		t.Error("a job ran on another build than its name stood for")
	}
}

func TestWorkGoesToTheWorkerThatHasTheImage(t *testing.T) {
	r, a := catalogueRig(t)
	r.fetcher(Options{Name: "holder", Slots: 2})
	a.expect(a.on(a.push("app").Name), schema.StatusOK)
	_, one := r.fetcher(Options{Name: "one", Slots: 2})
	_, two := r.fetcher(Options{Name: "two", Slots: 2})
	_, err := a.Fleet(t.Context()) // It asks for reports.
	r.must(err)
	for range 12 {
		if result := a.expect(a.on("app"), schema.StatusOK); result.Worker != "holder" || result.Attempt != 1 {
			t.Fatalf("got %+v", result)
		}
		if info, err := a.CreateSession(t.Context(), schema.SessionRequest{Image: "app"}); err != nil || info.Delete(t.Context()) != nil {
			t.Fatal(err)
		}
	}
	if n := one.loads.Load() + two.loads.Load(); n != 0 {
		t.Fatalf("the others fetched it %d times", n)
	}
	// More than the holder can take spreads.
	for range 6 {
		a.submit(schema.Request{Code: "hold", Image: "app"})
	}
	for range 6 {
		defer close(r.next().release)
	}
}

func TestIdleImagesAreUnloaded(t *testing.T) {
	r, a := catalogueRig(t)
	w, l := r.fetcher(Options{MemoryMB: 4096})
	session, err := a.CreateSession(t.Context(), schema.SessionRequest{Image: a.push("in-use").Name})
	r.must(err)
	for n := range 10 {
		a.expect(a.on(a.push(fmt.Sprint("app", n)).Name), schema.StatusOK)
	}
	r.eventually("four idle ones are left", func() bool { return l.unloads.Load() == 6 })
	l.isFull.Store(true)
	a.expect(a.on("app9"), schema.StatusOK)
	r.eventually("a full cache leaves one", func() bool { return l.unloads.Load() == 9 })
	a.expect(a.on("in-use"), schema.StatusOK)
	if lanes, err := w.queue.Lanes.List(t.Context(), schema.TierProcess); err != nil || len(lanes) != 1 || l.loads.Load() != 11 {
		t.Errorf("11 images took %d loads and the lanes %v, with error %v", l.loads.Load(), lanes, err)
	}
	r.must(session.Delete(t.Context()))
	if r.must(w.Stop(t.Context())); l.unloads.Load() != 11 {
		t.Errorf("%d were unloaded in the end", l.unloads.Load())
	}
}

func TestABrokenImageCostsOnlyItsOwnJobs(t *testing.T) {
	r, a := catalogueRig(t)
	r.fetcher(Options{})
	a.expect(a.on(a.push("broken").Name), schema.StatusLost)
	a.expect(a.on(a.push("app").Name), schema.StatusOK)
}

func TestAWorkerThatCannotRunImagesLosesNoJob(t *testing.T) {
	for _, fault := range []string{"sandboxes", "fetches"} {
		t.Run(fault, func(t *testing.T) {
			r, a := catalogueRig(t)
			r.fetcher(Options{Name: "healthy", Slots: 1})
			a.hold("busy")
			busy := r.next()
			w, l := r.fetcher(Options{Name: "broken"})
			l.stub.broken.Store(fault == "sandboxes")
			l.failing.Store(fault == "fetches")
			var ids []string
			for n := range 20 {
				ids = append(ids, a.on(a.push(fmt.Sprint("app", n%4)).Name))
			}
			r.eventually("it has found out, or has tried each job often", func() bool {
				return w.shelves[0].problem() == errBroken.Error() || l.loads.Load() > 16
			})
			close(busy.release)
			for _, id := range ids {
				a.expect(id, schema.StatusOK)
			}
			l.stub.broken.Store(false)
			r.eventually("it takes jobs again", func() bool { return w.shelves[0].problem() == "" })
		})
	}
}

func TestAJobWhoseImageNobodyCanFetchSaysWhy(t *testing.T) {
	r, a := catalogueRig(t)
	_, l := r.fetcher(Options{})
	a.expect(a.on(a.push("other").Name), schema.StatusOK)
	l.failing.Store(true)
	id := a.submit(schema.Request{Code: "1", Image: a.push("app").Name, QueueTimeoutMS: 2000})
	if result := a.expect(id, schema.StatusExpired); !strings.Contains(result.Reason, "the disk is full") || result.Attempt != 0 {
		t.Errorf("got %+v", result)
	}
}

func TestSessionsFetchABoundedNumberOfImages(t *testing.T) {
	r, a := catalogueRig(t)
	_, l := r.fetcher(Options{})
	var opening sync.WaitGroup
	for n := range maxFetchingImages + 4 {
		name := a.push(fmt.Sprint("slow", n)).Name
		opening.Go(func() {
			if _, err := a.CreateSession(t.Context(), schema.SessionRequest{Image: name}); err != nil {
				t.Error(err)
			}
		})
	}
	r.eventually("they fetch", func() bool { return l.loads.Load() >= maxFetchingImages })
	b := r.as("b")
	_, err := b.CreateSession(t.Context(), schema.SessionRequest{Image: b.push("quick").Name})
	if err != nil || l.loads.Load() != maxFetchingImages+1 {
		t.Errorf("there were %d loads, and another tenant got %v", l.loads.Load(), err)
	}
	close(l.arrived)
	opening.Wait()
}

func TestQueuedJobsMoveToTheCatalogueWhenTheirWorkersAreGone(t *testing.T) {
	r, a := catalogueRig(t)
	old, _ := r.worker(Options{}, queue.Pool{Tier: schema.TierProcess, Image: "data"})
	a.expect(a.on("data"), schema.StatusOK)
	r.must(old.Stop(t.Context()))
	large := schema.Request{Code: "1", Image: "data", Stdin: strings.Repeat("x", 600_000), IdempotencyKey: "k", Retry: new(false)}
	ids := []string{a.on("data"), a.submit(large)}
	r.dispatcher() // Two janitors race.

	w, l := r.fetcher(Options{})
	r.as("o").push("data-to-be")
	image, err := r.as("o").CreateImage(t.Context(), schema.ImageRequest{Name: "data", Image: "data-to-be"})
	r.must(err)
	for i, id := range ids {
		if result := a.expect(id, schema.StatusOK); result.ImageDigest != image.Digest || result.Attempt != 1 || len(result.Stdout) != i*len(large.Stdin) {
			t.Errorf("job %d gave %.300v", i, result)
		}
	}
	if found, _ := l.stubs.Load("data-to-be"); a.submit(large) != ids[1] || found.(*stub).runs.Load() != 2 {
		t.Errorf("two jobs ran %d times", found.(*stub).runs.Load())
	}
	r.eventually("the old lane is closed", func() bool {
		lanes, err := w.queue.Lanes.List(t.Context(), schema.TierProcess)
		return err == nil && len(lanes) == 1 && lanes[0].Image == queue.AnyImage
	})

	// This is what a dispatcher does that has not yet seen the lane go.
	late := &queue.Job{Lane: queue.Lane{Pool: queue.Pool{Tier: schema.TierProcess, Image: "data"}, Tenant: "a"},
		ID: queue.NewJobID(schema.TierProcess, "a", ""), Accepted: time.Now(), Deadline: time.Now().Add(time.Hour)}
	body, _ := queue.Encode(schema.Request{Code: "1"})
	r.must(w.queue.Jobs.Enqueue(t.Context(), late, body))
	r.eventually("the late job has run", func() bool {
		record, err := w.queue.Results.Record(t.Context(), late.Ref())
		return err == nil && record.State == queue.Done
	})
	a.expect(late.ID, schema.StatusOK)
}

func TestALayerIsFetchedOnlyIfTheDiskHasRoom(t *testing.T) {
	s := &imageSource{dir: t.TempDir(), limit: 1 << 60}
	if err := s.open(Options{Throwaway: true}); err != nil {
		t.Fatal(err)
	}
	open := func() (io.ReadCloser, error) { return io.NopCloser(strings.NewReader("")), nil }
	// The limit is now half of the room, so two such layers do not fit at once.
	size := s.limit * 3 / 2
	first, err := s.reserve(size, open)
	if err != nil {
		t.Fatal(err)
	}
	if _, err := s.reserve(size, open); err == nil || !strings.Contains(err.Error(), "disk has room for") {
		t.Errorf("the second got %v", err)
	}
	first.Close()
	if _, err := s.reserve(size, open); err != nil {
		t.Error(err)
	}
}
