package queue

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/sandfleet/sandfleet/schema"
)

var processTier = []schema.Tier{schema.TierProcess}

// historyRig stores results as a worker does, with a worker's permissions.
type historyRig struct {
	*snapshotRig
	worker *Queue
	// all holds what was stored.
	all []schema.Execution
}

func newHistoryRig(t testing.TB, partitions int) *historyRig {
	r := &historyRig{snapshotRig: newSnapshotRig(t, 1, 8<<30)}
	r.check(r.dispatcher.Streams.PrepareTier(t.Context(), schema.TierContainer, Storage{ResultTTL: time.Hour, Partitions: partitions}))
	r.worker = r.connect(workerUser(schema.TierProcess))
	return r
}

func (r *historyRig) prepare(q *Queue, e schema.Execution, stdout string) (Ref, Record) {
	ref := Ref{Tier: e.Tier, Tenant: e.Tenant, ID: e.ID}
	result := schema.Result{ID: e.ID, Labels: e.Labels, Outcome: schema.Outcome{Status: e.Status, Stdout: stdout}}
	record, err := q.Results.Prepare(r.t.Context(), ref, "", About{Accepted: e.CreatedAt, Program: schema.Program{Code: "print(1)"}}, result)
	r.check(err)
	return ref, record
}

// sample is the nth of many executions. One in rarity is rare, and every seventh waited long for a worker.
func sample(tier schema.Tier, n, rarity int) schema.Execution {
	e := schema.Execution{
		ID: NewJobID(tier, "", ""), Tier: tier, Tenant: "many", Status: schema.StatusOK, CreatedAt: time.Now().Truncate(time.Millisecond),
		Labels: map[string]string{"n": fmt.Sprint(n)},
	}
	if n%7 == 0 {
		e.CreatedAt = e.CreatedAt.Add(-time.Minute)
	}
	if n%rarity == 0 {
		e.Tenant, e.Status, e.Labels["rare"] = "few", schema.StatusError, "yes"
	}
	return e
}

func (r *historyRig) store(q *Queue, e schema.Execution, partition int, stdout string) {
	ref, record := r.prepare(q, e, stdout)
	ref.Partition = partition
	_, _, err := q.Results.Replace(r.t.Context(), ref, Record{}, record)
	r.check(err)
	r.all = append(r.all, e)
}

func inOrder(list []schema.Execution) []schema.Execution {
	return slices.SortedFunc(slices.Values(list), func(a, b schema.Execution) int { return PositionOf(a).Compare(PositionOf(b)) })
}

func (r *historyRig) writeLeaves(q *Queue) {
	s := q.Results.store
	for _, p := range []partition{firstPartition(schema.TierProcess), firstPartition(schema.TierContainer)} {
		s.leaves.mu.Lock()
		l := s.leaves.open[p]
		s.leaves.mu.Unlock()
		if l != nil {
			s.writeLeaf(p, l)
		}
	}
}

func TestPagesHaveEachResultOnceWhateverTheLeavesCover(t *testing.T) {
	t.Parallel()
	r := newHistoryRig(t, 2)
	died := r.connect(workerUser(schema.TierProcess))
	for n := range 2500 {
		switch {
		case n%5 == 0:
			r.store(r.dispatcher, sample(schema.TierContainer, n, 100), n%2, "")
		case n%11 == 0 && n < 900:
			r.store(died, sample(schema.TierProcess, n, 101), 0, "")
		case n == 1212:
			r.store(r.worker, sample(schema.TierProcess, n, 101), 0, strings.Repeat("x", 600<<10))
		default:
			r.store(r.worker, sample(schema.TierProcess, n, 101), 0, "")
		}
	}
	died.Close()
	r.writeLeaves(r.worker)
	middle := r.all[1500].CreatedAt
	for _, filter := range []schema.ExecutionFilter{
		{Labels: map[string]string{"n": "1212"}}, {}, {Tenant: "few"}, {Tenant: "nobody"}, {Statuses: []schema.Status{schema.StatusError, schema.StatusLost}},
		{Tenant: "many", Labels: map[string]string{"rare": "yes"}}, {Since: middle}, {Until: middle, Tenant: "few"},
	} {
		var want, got []string
		for _, e := range inOrder(r.all) {
			if filter.Matches(e) {
				want = append(want, e.ID)
			}
		}
		history := &History{store: r.dispatcher.Results.store} // It knows nothing yet, as after a restart.
		for q := (Query{ExecutionFilter: filter, Count: len(want)/7 + 1}); ; {
			page, err := history.Ended(t.Context(), []schema.Tier{schema.TierProcess, schema.TierContainer}, q)
			r.check(err)
			if len(page) == 0 {
				break
			}
			for _, e := range inOrder(page)[:min(q.Count, len(page))] {
				got, q.After = append(got, e.ID), PositionOf(e)
			}
		}
		if !slices.Equal(got, want) {
			t.Errorf("with %+v the pages have %d results, which are not the %d stored, in order", filter, len(got), len(want))
		}
	}
}

func TestResultsOfTheFirstReleaseAreListed(t *testing.T) {
	t.Parallel()
	r := newHistoryRig(t, 1)
	small, large := NewJobID(schema.TierProcess, "", ""), NewJobID(schema.TierProcess, "", "")
	for _, msg := range [][2]string{
		{"results.process.acme." + small, string(fixture(t, "result"))},
		{"outputs.process.b1.0", `{"id":"jp-2","status":"timeo`}, {"outputs.process.b1.1", `ut","stdout":"xxxxxxxxxxxxxx`}, {"outputs.process.b1.2", `"}`},
		{"results.process.acme." + large, string(fixture(t, "large-result"))},
		{"results.process.acme." + NewJobID(schema.TierProcess, "", ""), string(fixture(t, "started"))},
		{"results.process.acme." + NewJobID(schema.TierProcess, "", ""), "garbage"},
		{"results.process._index.garbage", "1\n{}\n\xff\xff\xff"},
	} {
		_, err := r.worker.Results.store.publish(t.Context(), &nats.Msg{Subject: "sandfleet." + msg[0], Data: []byte(msg[1])})
		r.check(err)
	}
	list, err := r.dispatcher.History.Ended(t.Context(), processTier, Query{Count: 10})
	r.check(err)
	if list = inOrder(list); len(list) != 2 || list[0].ID != large || list[0].Status != schema.StatusTimeout ||
		list[1].Tenant != "acme" || *list[1].ExitCode != 0 || time.Since(list[1].CreatedAt) > time.Hour {
		t.Errorf("got %+v", list)
	}
	if tenant, err := r.dispatcher.History.TenantOf(t.Context(), schema.TierProcess, small); tenant != "acme" {
		t.Errorf("its tenant is %q: %v", tenant, err)
	}
}

func TestAWorkerCannotHideAnotherTiersResults(t *testing.T) {
	t.Parallel()
	r := newHistoryRig(t, 1)
	honest := sample(schema.TierContainer, 1, 100)
	r.store(r.dispatcher, honest, 0, "")
	now := honest.CreatedAt.Add(time.Millisecond)
	for i, created := range []time.Time{time.Unix(1, 0), time.Date(9999, 12, 31, 23, 0, 0, 0, time.UTC), now} {
		forged := sample(schema.TierProcess, 1, 100)
		if forged.CreatedAt = created; i == 2 {
			forged.ID = honest.ID
		}
		ref, record := r.prepare(r.worker, forged, "")
		record, _, err := r.worker.Results.Replace(t.Context(), ref, Record{}, record)
		r.check(err)
		leaf := row{seq: record.seq, created: now.UnixNano()}.appendTo(nil)
		_, err = r.worker.Results.store.publish(t.Context(), &nats.Msg{Subject: subject("results", schema.TierProcess, leavesTenant, randomHex(16)), Data: pack(struct{}{}, leaf)})
		r.check(err)
	}
	list, err := r.dispatcher.History.Ended(t.Context(), []schema.Tier{schema.TierContainer, schema.TierProcess}, Query{Count: 1})
	if err != nil || len(list) != 1 || list[0].Tier != honest.Tier {
		t.Errorf("the newest is %+v: %v", list, err)
	}
}

func TestAnIndexOverItsBoundStillFindsAll(t *testing.T) {
	t.Parallel()
	r := newHistoryRig(t, 1)
	for n := range 1100 {
		r.store(r.worker, sample(schema.TierProcess, n, 100), 0, "")
	}
	history := r.dispatcher.History
	history.bytes.Store(maxIndexBytes)
	for range 2 {
		list, err := history.Ended(t.Context(), processTier, Query{ExecutionFilter: schema.ExecutionFilter{Tenant: "few"}, Count: 100})
		if err != nil || len(list) != 11 || history.bytes.Load() > maxIndexBytes {
			t.Errorf("found %d, with %d bytes over the bound: %v", len(list), history.bytes.Load()-maxIndexBytes, err)
		}
	}
}

func TestAListSaysWhyAGradedJobFailed(t *testing.T) {
	t.Parallel()
	r := newHistoryRig(t, 1)
	passed := schema.Outcome{Status: schema.StatusOK, ExitCode: new(0)}
	raised := schema.Outcome{Status: schema.StatusError, ExitCode: new(1), Exception: &schema.Exception{Name: "KeyError", Message: "'a'"}}
	want := map[string]string{}
	for _, stdout := range []string{"", strings.Repeat("x", 4<<20)} {
		for why, result := range map[string]schema.Result{
			"error 1 KeyError: 'a'": {Outcome: schema.Outcome{Status: schema.StatusError}, Compile: &passed, Cases: []schema.Outcome{passed, raised, passed}},
			"compile_error 2 ":      {Outcome: schema.Outcome{Status: schema.StatusCompileError}, Compile: &schema.Outcome{Status: schema.StatusError, ExitCode: new(2)}},
		} {
			ref := Ref{Tier: schema.TierProcess, Tenant: "acme", ID: NewJobID(schema.TierProcess, "", "")}
			result.Stdout, want[ref.ID] = stdout, why
			record, err := r.worker.Results.Prepare(t.Context(), ref, "", About{Accepted: time.Now()}, result)
			r.check(err)
			_, _, err = r.worker.Results.Replace(t.Context(), ref, Record{}, record)
			r.check(err)
		}
	}
	list, err := r.dispatcher.History.Ended(t.Context(), processTier, Query{Count: 10})
	r.check(err)
	got := map[string]string{}
	for _, e := range list {
		got[e.ID] = fmt.Sprint(e.Status, " ", *cmp.Or(e.ExitCode, new(-1)), " ", e.Exception)
	}
	if !maps.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestOnlyTheStartOfALongProgramIsKept(t *testing.T) {
	short := shorten(schema.Program{Code: strings.Repeat("é", 100), Args: []string{"a"}}, 51)
	if short.Code != strings.Repeat("é", 25) || !short.Truncated || short.Args != nil {
		t.Errorf("got %+v", short)
	}
	if again := shorten(short, 51); !again.Truncated {
		t.Errorf("read back, it is %+v", again)
	}
	if short := shorten(schema.Program{Command: make([]string, 1000)}, 51); len(short.Command) > 51 || !short.Truncated {
		t.Errorf("got %+v", short)
	}
}

// fill stores many results quickly, with the leaves that a worker would write.
func (r *historyRig) fill(count, rarity int) (lastID string) {
	s := r.worker.Results.store
	for first := 0; first < count; first += 1000 {
		var acks []jetstream.PubAckFuture
		var rows []row
		for n := first; n < first+1000; n++ {
			e := sample(schema.TierProcess, n, rarity)
			ref, record := r.prepare(r.worker, e, "1\n")
			ack, err := s.js.PublishAsync(ref.recordSubject(), pack(record, record.body))
			r.check(err)
			acks, rows, lastID = append(acks, ack), append(rows, record.row), e.ID
		}
		for i, ack := range acks {
			select {
			case stored := <-ack.Ok():
				rows[i].seq = stored.Sequence
				s.noteRow(firstPartition(schema.TierProcess), rows[i])
			case err := <-ack.Err():
				r.check(err)
			}
		}
	}
	return lastID
}

// BenchmarkHistory measures a page of 50 results, among few and among many. Each
// has a label of its own, and 50 that are evenly spread match the rare filter.
func BenchmarkHistory(b *testing.B) {
	for _, count := range []int{1000, 1_000_000} {
		b.Run(fmt.Sprint("results=", count), func(b *testing.B) {
			r := newHistoryRig(b, 1)
			id := r.fill(count, count/50)
			page := func(b *testing.B, history *History, filter schema.ExecutionFilter) {
				if list, err := history.Ended(b.Context(), processTier, Query{ExecutionFilter: filter, Count: 50}); len(list) < 50 {
					b.Fatal(len(list), err)
				}
			}
			rare := schema.ExecutionFilter{Tenant: "few", Statuses: []schema.Status{schema.StatusError}, Labels: map[string]string{"rare": "yes"}}
			b.Run("first", func(b *testing.B) {
				for b.Loop() {
					page(b, &History{store: r.dispatcher.Results.store}, rare)
				}
			})
			page(b, r.dispatcher.History, rare)
			for name, filter := range map[string]schema.ExecutionFilter{"all": {}, "rare": rare} {
				b.Run(name, func(b *testing.B) {
					for b.Loop() {
						page(b, r.dispatcher.History, filter)
					}
					b.ReportMetric(float64(r.dispatcher.History.bytes.Load())/float64(count), "index-B/result")
				})
			}
			b.Run("owner", func(b *testing.B) {
				for b.Loop() {
					if tenant, err := r.dispatcher.History.TenantOf(b.Context(), schema.TierProcess, id); tenant == "" {
						b.Fatal(err)
					}
				}
			})
		})
	}
}
