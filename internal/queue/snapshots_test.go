package queue

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/sandfleet/sandfleet/internal/snapshot"
	"github.com/sandfleet/sandfleet/internal/snapshot/snapshottest"
	"github.com/sandfleet/sandfleet/schema"
)

var (
	weakScope   = snapshot.Scope{Tenant: "acme", Tier: schema.TierProcess}
	strongScope = snapshot.Scope{Tenant: "acme", Tier: schema.TierMicroVM}
)

func TestSnapshotsConformAndSurviveARestart(t *testing.T) {
	t.Parallel()
	r := newSnapshotRig(t, 1, 1<<30)
	snapshottest.Conform(t, r.connect(workerUser(schema.TierProcess)).Snapshots(), r.dispatcher.Snapshots())
	if info, err := snapshotsInfo(t.Context(), r.dispatcher.Streams.store, schema.TierProcess); err != nil || info.State.Msgs > 0 {
		t.Fatalf("the stream is not empty: %+v, %v", info, err)
	}
	data := snapshottest.Noise(1, 2<<20)
	r.check(r.save(r.worker(schema.TierProcess), weakScope, "a", data))
	r.stop(0)
	r.start(0)
	_, err := snapshottest.On(t, r.dispatcher.Snapshots()).Copy(t.Context(), weakScope, "a", schema.TierMicroVM, 0)
	r.check(err)
	r.expect(weakScope, "a", data)
	r.expect(strongScope, "a", data)

	unused := snapshot.Scope{Tenant: "acme", Tier: schema.TierContainer}
	if all, err := snapshottest.On(t, r.dispatcher.Snapshots()).List(t.Context(), unused); err != nil || len(all) > 0 {
		t.Errorf("a tier with no stream has %v: %v", all, err)
	}
}

func TestSnapshotsOutliveTheLeaderOfACluster(t *testing.T) {
	t.Parallel()
	r := newSnapshotRig(t, 3, 1<<30)
	snapshottest.Conform(t, r.connect(workerUser(schema.TierProcess)).Snapshots(), r.dispatcher.Snapshots())
	before, after := snapshottest.Noise(1, 2<<20), snapshottest.Noise(2, 2<<20)
	worker := r.worker(schema.TierProcess)
	r.check(r.save(worker, weakScope, "before", before))
	r.stop(slices.IndexFunc(r.servers, func(s *server.Server) bool {
		return s.JetStreamIsStreamLeader(server.DEFAULT_GLOBAL_ACCOUNT, snapshotsStream(schema.TierProcess))
	}))
	r.check(r.save(worker, weakScope, "after", after))
	r.expect(weakScope, "before", before)
	r.expect(weakScope, "after", after)
}

func TestADispatcherPassesOnOnlyAWorkersOwnReads(t *testing.T) {
	t.Parallel()
	r, data := newSnapshotRig(t, 1, 1<<30), snapshottest.Noise(1, 100<<10)
	r.check(r.dispatcher.Snapshots().PassOnReads())
	r.dispatcher.Flush()
	weak, slice := r.connect(workerUser(schema.TierProcess)), map[snapshot.Scope]string{}
	for _, scope := range []snapshot.Scope{weakScope, strongScope} {
		key := snapshot.Key{Scope: scope, Kind: snapshot.Chunks, Name: "a"}
		r.check(r.dispatcher.Snapshots().Put(t.Context(), key, data))
		o, _ := weak.Snapshots().cut(data)
		slice[scope] = o.slice(key, 0)
	}
	seen, err := r.dispatcher.nc.SubscribeSync("sandfleet.replies.>")
	r.check(err)
	r.dispatcher.Flush()
	reads := subject("reads", schema.TierProcess, "slice")
	r.check(errors.Join(
		weak.nc.PublishRequest(reads, subject("replies", schema.TierProcess, "foreign"), []byte(slice[strongScope])),
		weak.nc.PublishRequest(reads, subject("replies", schema.TierMicroVM, "astray"), []byte(slice[weakScope]))))
	if got := weak.Snapshots().getDirectly(t.Context(), schema.TierProcess, slice[weakScope]); !bytes.Equal(got, data) {
		t.Errorf("its own slice came as %d bytes", len(got))
	}
	// They are passed on in order, so the other two would have been answered by now.
	if first, err := seen.NextMsg(time.Minute); err != nil || strings.HasSuffix(first.Subject, "foreign") || strings.HasSuffix(first.Subject, "astray") {
		t.Errorf("got %.100v and %v", first, err)
	}
}

func TestAWorkerReachesNoSnapshotOfAnotherTier(t *testing.T) {
	t.Parallel()
	r, data := newSnapshotRig(t, 1, 1<<30), snapshottest.Noise(1, 1<<20)
	r.check(r.save(r.worker(schema.TierMicroVM), strongScope, "a", data))
	r.check(r.save(r.worker(schema.TierProcess), weakScope, "a", []byte("its own")))
	nc, refusals := r.connect(workerUser(schema.TierProcess)).nc, make(chan error, 1)
	nc.SetErrorHandler(func(_ *nats.Conn, _ *nats.Subscription, err error) { refusals <- err })
	refused := func(subject string, err error) {
		r.check(err)
		select {
		case err := <-refusals:
			if !errors.Is(err, nats.ErrPermissionViolation) || !strings.Contains(err.Error(), subject) {
				t.Fatalf("%s: %v", subject, err)
			}
		case <-time.After(20 * time.Second):
			t.Fatalf("%s was allowed", subject)
		}
	}
	own, other := snapshotsStream(schema.TierProcess), snapshotsStream(schema.TierMicroVM)
	manifest := objectSubject(snapshot.Key{Scope: strongScope, Kind: snapshot.Manifests, Name: "a"}, "head")
	forbidden := []string{manifest, "$JS.API.STREAM.INFO." + other, "$JS.API.STREAM.MSG.GET." + other, "$JS.API.STREAM.PURGE." + other}
	for _, stream := range []string{own, other} {
		for _, call := range []string{"DIRECT.GET.%s", "DIRECT.GET.%s.x", "STREAM.UPDATE.%s", "STREAM.DELETE.%s", "STREAM.SNAPSHOT.%s", "CONSUMER.CREATE.%s"} {
			forbidden = append(forbidden, "$JS.API."+fmt.Sprintf(call, stream))
		}
	}
	for _, subject := range forbidden {
		refused(subject, nc.Publish(subject, nil))
	}
	for _, subject := range []string{manifest, inbox(workerUser(schema.TierMicroVM)) + ".>", inbox(dispatcherUser) + ".>"} {
		_, err := nc.SubscribeSync(subject)
		refused(subject, err)
	}

	// NATS checks no permission for the subject that an answer goes to. Answers are
	// sent in order, so once the second is stored the first has had its effect.
	stray := snapshot.Key{Scope: strongScope, Kind: snapshot.Chunks, Name: "stray"}
	for _, reply := range []string{manifest, objectSubject(stray, "head")} {
		r.check(nc.PublishRequest(objectSubject(snapshot.Key{Scope: weakScope, Kind: snapshot.Chunks, Name: "x"}, "head"), reply, nil))
	}
	strong := r.connect(workerUser(schema.TierMicroVM)).Snapshots()
	if _, err := Retry(t.Context(), func() (*snapshotMessage, error) {
		return strong.read(t.Context(), stray.Tier, newest, objectSubject(stray, "head"))
	}); err != nil {
		t.Logf("this NATS stores no misdirected answer: %v", err)
	}
	if _, err := strong.Stat(t.Context(), stray); !errors.Is(err, snapshot.ErrNotFound) {
		t.Errorf("a misdirected answer passes for a chunk: %v", err)
	}
	r.expect(strongScope, "a", data)
}

func TestSnapshotsLeaveJobsTheirSpace(t *testing.T) {
	t.Parallel()
	const limit = 32 << 20
	r, ctx, tiers := newSnapshotRig(t, 1, limit), t.Context(), []schema.Tier{schema.TierProcess}
	share := func() (used int64) {
		used, _, err := r.dispatcher.Streams.Usage(ctx, r.storage, tiers)
		r.check(errors.Join(err, r.dispatcher.Snapshots().Share(ctx, tiers, used, limit)))
		return used
	}
	fill := func(scope snapshot.Scope) (saved int) {
		for worker := r.worker(scope.Tier); ; saved++ {
			if err := r.save(worker, scope, strconv.Itoa(saved), snapshottest.Noise(byte(saved), 1<<20)); errors.Is(err, snapshot.ErrFull) {
				return saved
			} else {
				r.check(err)
			}
		}
	}
	share()
	for urgency, want := range []int{snapshot.Ordinary: 11, snapshot.Urgent: 13, snapshot.Vital: 15} {
		r.urgency = snapshot.Urgency(urgency)
		if saved := fill(weakScope); saved != want || share() > limit/2 {
			t.Fatalf("with urgency %d, %d MiB fitted and not %d, and the store holds %d of %d bytes", urgency, saved, want, share(), limit)
		}
	}
	r.expect(weakScope, "0", snapshottest.Noise(0, 1<<20))
	inputs := r.dispatcher.Streams.store.inputs(firstPartition(schema.TierProcess))
	_, requests, err := inputs.put(ctx, bodyOf(limit/2))
	if err != nil {
		t.Fatalf("jobs did not get the other half: %v", err)
	}
	inputs.discard(requests)

	tiers = append(tiers, schema.TierMicroVM)
	if share(); fill(strongScope) > 0 {
		t.Fatal("a second tier took space beyond the half")
	}
	store := snapshottest.On(t, r.dispatcher.Snapshots())
	for i := range 15 {
		r.check(store.Delete(ctx, weakScope, strconv.Itoa(i)))
	}
	if done, err := store.Collect(ctx, schema.TierProcess, 0); err != nil || done.Left > 0 {
		t.Fatalf("a full store was not emptied: %+v, %v", done, err)
	}

	// With 20 MiB of requests waiting, the two tiers share the 4 that are left before the last quarter.
	_, _, err = inputs.put(ctx, bodyOf(20<<20))
	r.check(err)
	if share(); fill(strongScope) != 1 {
		t.Fatal("the tier did not get its half of the 4 MiB")
	}
}

func TestAnObjectIsWholeOrAbsentOrNamedAsDamaged(t *testing.T) {
	t.Parallel()
	r, ctx, data := newSnapshotRig(t, 1, 1<<30), t.Context(), snapshottest.Noise(1, 1<<20)
	backend, key := r.dispatcher.Snapshots(), snapshot.Key{Scope: weakScope, Kind: snapshot.Chunks, Name: "a"}

	// A writer stands still before its head, and its slices are collected meanwhile.
	o, pieces := backend.cut(data)
	first, err := backend.writeSlices(ctx, key, o, pieces, false)
	r.check(err)
	if _, err := backend.Stat(ctx, key); !errors.Is(err, snapshot.ErrNotFound) {
		t.Fatalf("slices without a head pass for a chunk: %v", err)
	}
	if done, err := snapshottest.On(t, backend).Collect(ctx, key.Tier, 0); err != nil || done.Chunks != 1 {
		t.Fatalf("the slices were not collected: %+v, %v", done, err)
	}
	if err := backend.writeHead(ctx, key, o, first); !errors.Is(err, errConflict) {
		t.Fatalf("a head without slices was answered with %v", err)
	}

	r.check(backend.Put(ctx, key, data))
	r.check(backend.store.purge(ctx, snapshotsStream(key.Tier), jetstream.WithPurgeSubject(o.slice(key, 1))))
	if _, err := backend.Get(ctx, key); !errors.Is(err, snapshot.ErrDamaged) {
		t.Fatalf("an object that lacks a slice gave %v", err)
	}
}

func TestStoredSnapshotObjectsKeepTheirShape(t *testing.T) {
	t.Parallel()
	r := newSnapshotRig(t, 1, 1<<30)
	backend, key := r.dispatcher.Snapshots(), snapshot.Key{Scope: weakScope, Kind: snapshot.Chunks, Name: "a"}
	r.check(backend.Put(t.Context(), key, make([]byte, 512<<10+1)))
	for last, want := range map[string]string{"head": "1 524289 2 eda6e9fb7e8b, 0 bytes", "eda6e9fb7e8b-0": "slice, 524288 bytes", "eda6e9fb7e8b-1": "slice, 1 bytes"} {
		msg, err := backend.store.nc.RequestWithContext(t.Context(), "$JS.API.DIRECT.GET.SANDFLEET_SNAPSHOTS_process.sandfleet.snapshots.process.acme.chunks.a."+last, nil)
		r.check(err)
		if got := fmt.Sprintf("%s, %d bytes", msg.Header.Get("Sandfleet-Object"), len(msg.Data)); got != want {
			t.Errorf("%s has %q, want %q", last, got, want)
		}
	}
}
