//go:build linux

package e2e

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/nats-io/nats-server/v2/server"
	tracepb "go.opentelemetry.io/proto/otlp/trace/v1"

	"github.com/sandfleet/sandfleet/client"
	"github.com/sandfleet/sandfleet/e2e/fleettest"
	"github.com/sandfleet/sandfleet/internal/queue"
	"github.com/sandfleet/sandfleet/internal/wire"
	"github.com/sandfleet/sandfleet/schema"
)

var sleeper = schema.Request{Command: []string{"sleep", "600"}, Limits: schema.Limits{TimeoutMS: 600_000}}

func counting(n int) (b schema.Batch) {
	for i := range n {
		b.Executions = append(b.Executions, python(fmt.Sprintf("print(%d)", i)))
	}
	return b
}

func expectCounted(t *testing.T, results []schema.BatchResult, n int) {
	t.Helper()
	if len(results) != n {
		t.Fatalf("got %d results, want %d", len(results), n)
	}
	for i, res := range results {
		if res.Error != nil || res.Stdout != strconv.Itoa(i)+"\n" {
			t.Fatalf("result %d is %+v, with error %v", i, res.Result, res.Error)
		}
	}
}

func runBatch(t *testing.T, c *client.Client, b schema.Batch) []schema.BatchResult {
	t.Helper()
	results, err := c.RunBatch(t.Context(), b)
	check(t, err)
	return results
}

// memberID is that of a job in a keyless fleet's batch that has a key.
func memberID(b schema.Batch, i int) string { return queue.NewJobID("", "default", b.Key(i)) }

func awaitAccepted(t *testing.T, c *client.Client, id string) {
	t.Helper()
	eventually(t, "a job is accepted", func() bool { _, err := c.Result(t.Context(), id); return err == nil })
}

func cancelJob(t *testing.T, c *client.Client, id string) {
	t.Helper()
	_, err := c.Cancel(t.Context(), id)
	check(t, err)
}

func TestBatchesOverBothTransports(t *testing.T) {
	t.Parallel()
	fleet := fleettest.Dev(t, "--slots", "4", "--budget-mb", "16")
	for transport, url := range map[string]string{"http": fleet.URL, "nats": fleet.NATSURL} {
		c := connect(t, url)
		for name, test := range map[string]func(*testing.T, *client.Client, string){
			"order": batchKeepsOrder, "submit": batchIsSubmitted, "stream": batchStreamsAsJobsEnd, "keys": batchKeys,
			"refusals": batchRefusals, "large": batchPassesTheBudget, "hang-up": batchOutlivesItsCaller,
		} {
			t.Run(transport+"/"+name, func(t *testing.T) { test(t, c, transport+name) })
		}
	}
	t.Run("bodies", func(t *testing.T) { batchBodies(t, fleet.URL+"/v1/batches") })
}

func batchKeepsOrder(t *testing.T, c *client.Client, _ string) {
	results := runBatch(t, c, counting(70))
	expectCounted(t, results, 70)
	ids := map[string]bool{}
	for _, res := range results {
		if ids[res.ID] = true; res.TraceID == "" || res.TraceID != results[0].TraceID {
			t.Errorf("got the traces %q and %q", res.TraceID, results[0].TraceID)
		}
	}
	if len(ids) != 70 || expect(t, c, results[7].ID, schema.StatusOK).Stdout != "7\n" {
		t.Errorf("got the ids %v", ids)
	}
	expectCounted(t, runBatch(t, c, schema.Batch{}), 0)
	check(t, c.StreamBatch(t.Context(), schema.Batch{}, func(int, schema.BatchResult) { t.Error("an empty batch had a result") }))
}

func batchIsSubmitted(t *testing.T, c *client.Client, key string) {
	b := counting(3)
	b.IdempotencyKey = key
	queued, err := c.SubmitBatch(t.Context(), b)
	check(t, err)
	for i, job := range queued {
		if job.Status != schema.StatusQueued || expect(t, c, job.ID, schema.StatusOK).Stdout != strconv.Itoa(i)+"\n" {
			t.Errorf("job %d is %+v", i, job)
		}
	}
	again, err := c.SubmitBatch(t.Context(), b)
	check(t, err)
	expectCounted(t, again, 3)
	b.Concurrency = 1
	_, err = c.SubmitBatch(t.Context(), b)
	refused(t, err, schema.CodeInvalidRequest)
}

func batchStreamsAsJobsEnd(t *testing.T, c *client.Client, key string) {
	b := schema.Batch{Executions: []schema.Request{sleeper, python("print(1)"), python("print(2)")}, Concurrency: 2, IdempotencyKey: key}
	var got []string
	check(t, c.StreamBatch(t.Context(), b, func(i int, res schema.BatchResult) {
		if got = append(got, fmt.Sprint(i, " ", res.Status)); i == 2 {
			awaitAccepted(t, c, memberID(b, 0))
			cancelJob(t, c, memberID(b, 0))
		}
	}))
	if want := []string{"1 ok", "2 ok", "0 canceled"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func batchKeys(t *testing.T, c *client.Client, key string) {
	random := python("import os; print(os.urandom(8).hex())")
	own, other := random, python("")
	own.IdempotencyKey, other.IdempotencyKey = key, key
	b := schema.Batch{Executions: []schema.Request{own, random, own, other, random}, IdempotencyKey: key}
	first, again := runBatch(t, c, b), runBatch(t, c, b)
	if first[0].Stdout == "" || first[0].Stdout != first[2].Stdout || first[1].Stdout == first[4].Stdout {
		t.Errorf("got %+v", first)
	}
	if e := first[3].Error; e == nil || e.Code != schema.CodeConflict || e.Field != "executions[3].idempotency_key" || first[3].ID != "" {
		t.Errorf("another body under the same key gave %+v", first[3])
	}
	for i := range first {
		if first[i].ID != again[i].ID || first[i].Stdout != again[i].Stdout {
			t.Errorf("job %d gave %+v, and then %+v", i, first[i], again[i])
		}
	}
	random.IdempotencyKey = key + "/4"
	if alone, err := c.Run(t.Context(), random); err != nil || alone.Stdout != first[4].Stdout {
		t.Errorf("the job's key alone gave %+v and error %v", alone, err)
	}
	if e := runBatch(t, c, schema.Batch{Executions: []schema.Request{other}})[0].Error; e == nil || e.Code != schema.CodeConflict {
		t.Errorf("a used key gave the error %v", e)
	}
}

func batchRefusals(t *testing.T, c *client.Client, key string) {
	b := counting(3)
	b.IdempotencyKey, b.Executions[2].Cwd = key, "\x00"
	_, err := c.RunBatch(t.Context(), b)
	if refused(t, err, schema.CodeInvalidRequest); wire.Refusal(err).Field != "executions[2].cwd" || !strings.HasPrefix(err.Error(), "executions[2].cwd holds") {
		t.Errorf("got %#v", err)
	}
	_, err = c.Result(t.Context(), memberID(b, 0))
	refused(t, err, schema.CodeNotFound)

	b.Executions[2] = schema.Request{Code: "1", Image: "none"}
	results := runBatch(t, c, b)
	expectCounted(t, results[:2], 2)
	if e := results[2].Error; e == nil || e.Field != "executions[2].image" || !strings.Contains(e.Message, `"none"`) {
		t.Errorf("a job with no image gave %#v", e)
	}
}

// Results that are stored inline and as blobs pass the budget together, and the body passes a NATS message.
func batchPassesTheBudget(t *testing.T, c *client.Client, _ string) {
	var b schema.Batch
	size := func(i int) int { return []int{200_000, 200_000, 200_000, 1_500_000}[i%4] }
	for i := range 36 {
		code := fmt.Sprintf("print(chr(%d) * %d, end='')", 'A'+i, size(i))
		b.Executions = append(b.Executions, schema.Request{Code: code, Stdin: strings.Repeat("x", 40_000), Limits: schema.Limits{OutputBytes: 2 << 20}})
	}
	seen := 0
	verify := func(i int, res schema.BatchResult) {
		if seen++; res.Stdout != strings.Repeat(string(rune('A'+i)), size(i)) {
			t.Errorf("job %d printed %d bytes, with status %q and error %v", i, len(res.Stdout), res.Status, res.Error)
		}
	}
	for i, res := range runBatch(t, c, b) {
		verify(i, res)
	}
	b.Executions = b.Executions[:4]
	if check(t, c.StreamBatch(t.Context(), b, verify)); seen != 40 {
		t.Errorf("got %d results", seen)
	}
}

func batchOutlivesItsCaller(t *testing.T, c *client.Client, key string) {
	b := schema.Batch{Executions: []schema.Request{sleeper, python("print(1)")}, Concurrency: 1, IdempotencyKey: key}
	ctx, hangUp := context.WithCancel(t.Context())
	gone := make(chan error)
	go func() { _, err := c.RunBatch(ctx, b); gone <- err }()
	awaitAccepted(t, c, memberID(b, 0))
	hangUp()
	<-gone
	_, err := c.Result(t.Context(), memberID(b, 1))
	refused(t, err, schema.CodeNotFound)

	// A repeat takes up the job that is under way, and queues the other.
	b.Concurrency = 0
	var statuses []schema.Status
	check(t, c.StreamBatch(t.Context(), b, func(i int, res schema.BatchResult) {
		if statuses = append(statuses, res.Status); i == 1 {
			cancelJob(t, c, memberID(b, 0))
		}
	}))
	if !slices.Equal(statuses, []schema.Status{schema.StatusOK, schema.StatusCanceled}) {
		t.Errorf("got %v", statuses)
	}
}

func batchBodies(t *testing.T, url string) {
	const one = `{"executions": [{"code": "print(0)"}]`
	for _, c := range []struct {
		query, body, key string
		status           int
		want             string
	}{
		{"", "\ufeff{\r\n\"executions\": [\r\n{\"code\": \"x = 4\\r\\nprint(x)\\r\\n\"}\r\n]}\r\n", "", 200, `"stdout":"4\n"`},
		{"", `{"executions": []}`, "", 200, `{"results":[]}`},
		{"?wait=false", one + "}", "header", 202, queue.NewJobID("", "default", "header/0")},
		{"", one + `, "idempotency_key": "a"}`, "b", 400, "differs from the header"},
		{"", ``, "", 400, `executions is missing; add \"executions\": [`},
		{"", `{"jobs": []}`, "", 400, "did you mean executions?"},
		{"", `{"executions": [{"code": ""}, null]}`, "", 400, "executions[1] is null"},
		{"", `{"executions": [{"code": ""}, {"code": "", "limits": {"cpus": 0}}]}`, "", 400, `"field":"executions[1].limits.cpus"`},
		{"", `{"executions": [` + strings.Repeat(`{"code":""},`, schema.MaxBatch) + `{"code":""}]}`, "", 400, "more than 100000 entries"},
	} {
		status, body := send(t, "POST", url+c.query, c.body, "Idempotency-Key", c.key)
		if status != c.status || !strings.Contains(body, c.want) || !json.Valid([]byte(body)) {
			t.Errorf("%.80q gave %d and %s", c.body, status, body)
		}
	}
}

func TestBatchMeetsThePolicyAndTheQueuesCap(t *testing.T) {
	t.Parallel()
	bus := fleettest.NATS(t)
	policy := fleettest.PolicyFile(t, tenantBlock("a", "max_queued = 3\nmax_limits { timeout_ms = 60000 }")+tenantBlock("b", "max_queued = 3"))
	url, worker := fleettest.Dispatcher(t, bus, "--config", policy, "--partitions", "2").URL, fleettest.Worker(t, bus)
	c := connect(t, url, client.WithAPIKey("a-key"))

	b := counting(20)
	b.Executions = append(b.Executions, sleeper)
	results := runBatch(t, c, b)
	expectCounted(t, results[:20], 20)
	if e := results[20].Error; e == nil || e.Code != schema.CodeForbidden || e.Field != "executions[20].limits.timeout_ms" {
		t.Errorf("a job over a ceiling gave %#v", e)
	}
	for _, res := range results[:20] {
		logged(t, worker, res.ID)
	}

	worker.Stop()
	b = counting(2)
	b.Executions[0].QueueTimeoutMS, b.Executions[1].QueueTimeoutMS = 50, 100
	for _, res := range runBatch(t, c, b) {
		if res.Status != schema.StatusExpired {
			t.Errorf("with no worker, got %+v", res)
		}
	}

	c = connect(t, url, client.WithAPIKey("b-key"))
	tally := func(results []schema.BatchResult) (queued, full int) {
		for _, res := range results {
			if res.Status == schema.StatusQueued {
				queued++
			} else if res.Error != nil && res.Error.Code == schema.CodeQueueFull && res.ID == "" {
				full++
			}
		}
		return queued, full
	}
	results, err := c.SubmitBatch(t.Context(), counting(5))
	if queued, full := tally(results); err != nil || queued != 3 || full != 2 {
		t.Errorf("%d were queued and %d refused, with error %v", queued, full, err)
	}
	if _, full := tally(runBatch(t, c, counting(5))); full != 5 {
		t.Errorf("behind a full queue, %d were refused", full)
	}
}

func TestDrainTellsABatchsCallerOfEachJob(t *testing.T) {
	t.Parallel()
	bus := fleettest.NATS(t)
	leaving := fleettest.Dispatcher(t, bus)
	fleettest.Worker(t, bus, "--slots", "4")
	batches, answers := map[string]schema.Batch{}, map[string]chan []schema.BatchResult{}
	for _, url := range []string{leaving.URL, bus} {
		c, answer := connect(t, url), make(chan []schema.BatchResult, 1)
		b := schema.Batch{Executions: []schema.Request{python("print(0)"), sleeper, python("")}, Concurrency: 1, IdempotencyKey: url}
		go func() { results, _ := c.RunBatch(t.Context(), b); answer <- results }()
		awaitAccepted(t, c, memberID(b, 1))
		batches[url], answers[url] = b, answer
	}
	leaving.Signal(syscall.SIGTERM)
	c := connect(t, fleettest.Dispatcher(t, bus).URL)
	for url, b := range batches {
		results := <-answers[url]
		if len(results) != 3 {
			t.Fatalf("%s gave %+v", url, results)
		}
		expectCounted(t, results[:1], 1)
		for i, id := range map[int]string{1: memberID(b, 1), 2: ""} {
			if res := results[i]; res.ID != id || res.Error == nil || res.Error.Code != schema.CodeUnavailable {
				t.Errorf("%s gave job %d the id %q and error %v", url, i, res.ID, res.Error)
			}
		}
		cancelJob(t, c, results[1].ID)
		if again := runBatch(t, c, b); again[0].ID != results[0].ID || again[1].Status != schema.StatusCanceled || again[2].Status != schema.StatusOK {
			t.Errorf("a repeat gave %+v", again)
		}
	}
}

// Results that are stored while a dispatcher has no connection wake nobody.
func TestBatchFindsResultsThatItDidNotHearOf(t *testing.T) {
	t.Parallel()
	bus := fleettest.Server(t, &server.Options{})
	direct := connect(t, fleettest.Dispatcher(t, bus.ClientURL()).URL)
	fleettest.Worker(t, bus.ClientURL()).Stop()
	before := connections(t, bus)
	deaf := fleettest.Dispatcher(t, bus.ClientURL())
	c, b := connect(t, deaf.URL), counting(50)
	b.IdempotencyKey = "unheard"
	answer := make(chan []schema.BatchResult, 1)
	go func() { results, _ := c.RunBatch(t.Context(), b); answer <- results }()
	for i := range b.Executions {
		awaitAccepted(t, c, memberID(b, i))
	}
	deaf.Signal(syscall.SIGSTOP)
	defer deaf.Signal(syscall.SIGCONT)
	for _, id := range connections(t, bus) {
		if !slices.Contains(before, id) {
			check(t, bus.DisconnectClientByID(id))
		}
	}
	fleettest.Worker(t, bus.ClientURL())
	for i := range b.Executions {
		expect(t, direct, memberID(b, i), schema.StatusOK)
	}
	deaf.Signal(syscall.SIGCONT)
	expectCounted(t, <-answer, 50)
}

func connections(t *testing.T, bus *server.Server) (ids []uint64) {
	t.Helper()
	all, err := bus.Connz(nil)
	check(t, err)
	for _, conn := range all.Conns {
		ids = append(ids, conn.Cid)
	}
	return ids
}

func TestBatchRetriesOnlyTheJobsThatLackAnAnswer(t *testing.T) {
	t.Parallel()
	fleet := fleettest.Dev(t)
	sizes := make(chan int, 8)
	relay := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var b schema.Batch
		body, _ := io.ReadAll(r.Body)
		_ = json.Unmarshal(body, &b)
		_, events := send(t, "POST", fleet.URL+r.URL.Path, string(body), "Accept", r.Header.Get("Accept"))
		if sizes <- len(b.Executions); len(sizes) == 1 {
			events = regexp.MustCompile(`data: .*\n`).FindString(events)
		}
		_, _ = io.WriteString(w, events)
	}))
	defer relay.Close()
	b := schema.Batch{Executions: []schema.Request{python("print(0)"), python("print(1)"), {Code: "1", Language: "tcl"}}, Concurrency: 1}
	var got []schema.BatchResult
	check(t, connect(t, relay.URL, client.WithRetries(1)).StreamBatch(t.Context(), b, func(_ int, res schema.BatchResult) { got = append(got, res) }))
	if len(got) != 3 || len(sizes) != 2 || <-sizes != 3 || <-sizes != 2 || got[2].Error == nil || got[2].Error.Field != "executions[2].language" {
		t.Fatalf("got %+v", got)
	}
	if expectCounted(t, got[:2], 2); got[1].TraceID != got[0].TraceID {
		t.Error("the second job was run again, in the trace of the second try")
	}
}

func TestBatchIsOneTraceWithASpanForEachJob(t *testing.T) {
	t.Parallel()
	var got receiver
	otlp := httptest.NewServer(&got)
	defer otlp.Close()
	fleet := fleettest.DevWithEnv(t, []string{"OTEL_EXPORTER_OTLP_ENDPOINT=" + otlp.URL})
	const caller = "00f067aa0ba902b7"
	trace := strings.Repeat("c3", 16)
	send(t, "POST", fleet.URL+"/v1/batches", `{"executions": [{"code": "1"}, {"code": "2"}]}`, "traceparent", "00-"+trace+"-"+caller+"-01")
	fleet.Stop()

	got.mu.Lock()
	defer got.mu.Unlock()
	for _, want := range []string{"admit", "attempt/run", "reply"} {
		if path := got.lineage(trace, caller, want[strings.LastIndex(want, "/")+1:]); path != "/batch/execution/"+want {
			t.Errorf("the span %s is at %q", want, path)
		}
	}
	if jobs := slices.DeleteFunc(got.spans, func(s *tracepb.Span) bool { return s.Name != "execution" }); len(jobs) != 2 {
		t.Errorf("got %d spans of jobs", len(jobs))
	}
}
