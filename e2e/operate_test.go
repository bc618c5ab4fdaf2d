//go:build linux

package e2e

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/sandfleet/sandfleet/client"
	"github.com/sandfleet/sandfleet/e2e/fleettest"
	"github.com/sandfleet/sandfleet/schema"
)

var operatorOlga = "operator \"olga\" {\napi_key_sha256 = [\"" + fleettest.KeyHash("olga-key") + "\"]\n}\n"

const longNap = "print('begun', flush=True)\nimport time\ntime.sleep(600)"

func must[V any](value V, err error) func(*testing.T) V {
	return func(t *testing.T) V {
		t.Helper()
		check(t, err)
		return value
	}
}

func lists(t *testing.T, c *client.Client, filter schema.ExecutionFilter, want ...string) []schema.Execution {
	t.Helper()
	var all []schema.Execution
	var got []string
	for e, err := range c.AllExecutions(t.Context(), filter) {
		check(t, err)
		all, got = append(all, e), append(got, e.ID)
	}
	if !slices.Equal(got, want) {
		t.Fatalf("with %+v the list is %+v, want %v", filter, all, want)
	}
	return all
}

// audited waits for a line that has all of the fields, which are given as pairs.
func audited(t *testing.T, path string, fields ...string) {
	t.Helper()
	eventually(t, fmt.Sprint("the audit log has ", fields), func() bool {
		text, _ := os.ReadFile(path)
		return slices.ContainsFunc(bytes.Split(text, []byte("\n")), func(line []byte) bool {
			var record map[string]any
			_ = json.Unmarshal(line, &record)
			for pair := range slices.Chunk(fields, 2) {
				if value, has := record[pair[0]]; !has || pair[1] != "" && fmt.Sprint(value) != pair[1] {
					return false
				}
			}
			return true
		})
	})
}

func TestAnOperatorSeesAndSteersEveryTenant(t *testing.T) {
	t.Parallel()
	policy := fleettest.PolicyFile(t, operatorOlga+tenantBlock("a", "max_running = 3")+tenantBlock("b", "max_running = 1"))
	audit := filepath.Join(t.TempDir(), "audit.jsonl")
	args := []string{"--config", policy, "--audit-log", audit, "--data-dir", t.TempDir()}
	fleet, ctx := fleettest.Dev(t, args...), t.Context()
	a, b := connect(t, fleet.URL, client.WithAPIKey("a-key")), connect(t, withUser(fleet.NATSURL, "b", "b-key"))
	olga := connect(t, fleet.URL, client.WithAPIKey("olga-key"))

	failing := schema.Request{Code: "raise ValueError('no good')", Labels: map[string]string{"run": "7"}, Env: map[string]string{"SECRET": "hunter2"}}
	failed := must(a.Run(ctx, failing))(t).ID
	session := must(a.CreateSession(ctx, schema.SessionRequest{Labels: map[string]string{"kind": "chat"}}))(t)
	cell := must(session.Run(ctx, python("open('note', 'w').write('hello')\nimport time\nwhile time.process_time() < 0.3: pass")))(t).ID
	lists(t, a, schema.ExecutionFilter{}, cell, failed)
	running := begin(t, b.Stream, python(longNap))
	queued := submit(t, b, schema.Request{Command: []string{"true"}})
	runningCell := begin(t, session.Stream, python(longNap))
	everything := []string{runningCell, queued, running, cell, failed}

	t.Run("lists", func(t *testing.T) {
		all := lists(t, olga, schema.ExecutionFilter{Limit: 2}, everything...)
		for i, want := range []string{"a running python", "b queued ", "b running python", "a ok python", "a error python"} {
			if got := fmt.Sprintf("%s %s %s", all[i].Tenant, all[i].Status, all[i].Language); got != want {
				t.Errorf("got %q, want %q", got, want)
			}
		}
		if e := all[4]; *e.ExitCode != 1 || e.Exception != "ValueError: no good" || e.DurationMS <= 0 || e.StartedAt.IsZero() || !e.EndedAt.After(e.CreatedAt) || e.TraceID == "" {
			t.Errorf("the failed job is %+v", e)
		}
		lists(t, olga.For("b"), schema.ExecutionFilter{}, queued, running)
		lists(t, olga, schema.ExecutionFilter{Statuses: []schema.Status{schema.StatusQueued, schema.StatusError}}, queued, failed)
		lists(t, olga, schema.ExecutionFilter{Statuses: []schema.Status{schema.StatusRunning}}, runningCell, running)
		lists(t, olga, schema.ExecutionFilter{Labels: failing.Labels}, failed)
		lists(t, olga, schema.ExecutionFilter{Labels: map[string]string{"kind": "chat"}, Session: session.ID()}, runningCell, cell)
		lists(t, olga, schema.ExecutionFilter{Since: all[3].CreatedAt, Until: all[1].CreatedAt}, running, cell)
		for id, code := range map[string]string{failed: failing.Code, running: longNap, runningCell: longNap, queued: ""} {
			if got := must(olga.Execution(ctx, id))(t); got.Program.Code != code || code == "" && len(got.Program.Command) != 1 {
				t.Errorf("the details of %s are %+v", id, got)
			}
		}
		if _, text := send(t, "GET", fleet.URL+"/v1/executions/"+failed+"/details", "", "Authorization", "Bearer a-key"); strings.Contains(text, "hunter2") {
			t.Errorf("the environment was kept: %s", text)
		}
		for query, want := range map[string]string{
			"status=eror": "did you mean error", "limit=0": "from 1 up", "limit=1001": "1 to 1000", "cursor=x": "page before", "since=soon": "write a time",
			"tenant=*": "lower-case", "label=run": "KEY=VALUE", "sort=up": "takes wait, tenant",
		} {
			if status, text := send(t, "GET", fleet.URL+"/v1/executions?"+query, "", "Authorization", "Bearer olga-key"); status != http.StatusBadRequest || !strings.Contains(text, want) {
				t.Errorf("%s got %d %s", query, status, text)
			}
		}
		audited(t, audit, "id", failed, "exit_code", "1", "exception", "ValueError", "duration_ms", "")
		audited(t, audit, "operator", "olga", "tenant", "*", "call", "GET /v1/executions")
	})

	t.Run("a tenant sees only its own", func(t *testing.T) {
		lists(t, b, schema.ExecutionFilter{}, queued, running)
		lists(t, b, schema.ExecutionFilter{Tenant: "a"})
		lists(t, a, schema.ExecutionFilter{Tenant: "b"})
		lists(t, b, schema.ExecutionFilter{Session: session.ID()})
		lists(t, b, schema.ExecutionFilter{Cursor: must(a.Executions(ctx, schema.ExecutionFilter{Limit: 1}))(t).Next}, queued, running)
		for _, id := range []string{failed, runningCell} {
			_, err := b.Execution(ctx, id)
			refused(t, err, schema.CodeNotFound)
		}
		_, err := a.Cancel(ctx, running)
		refused(t, err, schema.CodeNotFound)
		if sessions, rows := must(b.For("a").Sessions(ctx))(t), must(b.For("a").Usage(ctx, schema.UsageFilter{}))(t).Tenants; len(sessions)+len(rows) > 0 {
			t.Errorf("b sees %+v and %+v", sessions, rows)
		}
		if rows := must(b.Usage(ctx, schema.UsageFilter{}))(t).Tenants; len(rows) != 1 || rows[0].Running != 1 || rows[0].Queued != 1 || rows[0].Rules.MaxRunning != 1 {
			t.Errorf("b's usage is %+v", rows)
		}
		for _, c := range []*client.Client{a, b} {
			_, err = c.Drain(ctx, must(c.Fleet(ctx))(t).Workers[0].Name)
			refused(t, err, schema.CodeForbidden)
		}
		if tenant, operator := must(b.Caller(ctx))(t), must(olga.Caller(ctx))(t); tenant.Operator || tenant.Name != "b" || !operator.Operator || operator.Name != "olga" {
			t.Errorf("the callers are %+v and %+v", tenant, operator)
		}
	})

	t.Run("cancels", func(t *testing.T) {
		for id, tenant := range map[string]string{queued: "b", runningCell: "a"} {
			if result := must(olga.Cancel(ctx, id))(t); result.Status != schema.StatusCanceled {
				t.Errorf("got %+v", result)
			}
			audited(t, audit, "operator", "olga", "tenant", tenant, "id", id, "call", "DELETE /v1/executions/"+id)
		}
		must(olga.Cancel(ctx, running))(t)
		expect(t, b, running, schema.StatusCanceled)
		lists(t, olga, schema.ExecutionFilter{Statuses: []schema.Status{schema.StatusQueued, schema.StatusRunning}})
	})

	t.Run("sessions and snapshots", func(t *testing.T) {
		theirs := olga.Session(session.ID())
		var note bytes.Buffer
		check(t, theirs.Download(ctx, "note", &note))
		audited(t, audit, "operator", "olga", "tenant", "a", "session", session.ID(), "call", "GET /v1/sessions/"+session.ID()+"/files/note")
		first := must(theirs.Snapshot(ctx, schema.SnapshotRequest{}))(t)
		must(session.Rollback(ctx, first.ID))(t)
		second := must(session.Snapshot(ctx, schema.SnapshotRequest{}))(t)
		fork := must(theirs.Fork(ctx, schema.ForkRequest{}))(t)[0]
		must(theirs.Pause(ctx, schema.PauseRequest{}))(t)
		all := must(olga.Sessions(ctx))(t)
		if note.String() != "hello" || len(all) != 2 || len(must(a.Sessions(ctx))(t)) != 2 || all[0].State != schema.SessionPaused ||
			all[1].Tenant != "a" || all[1].ForkedFrom != session.ID() || all[1].Snapshot != first.ID {
			t.Errorf("the note is %q, and the sessions are %+v", &note, all)
		}
		if all := must(olga.Snapshots(ctx))(t); len(all) != 2 || all[1].ID != second.ID || all[1].Tenant != "a" || all[1].Parent != first.ID {
			t.Errorf("the snapshots are %+v", all)
		}
		check(t, olga.DeleteSnapshot(ctx, first.ID))
		check(t, fork.Delete(ctx))
		if sessions, snapshots := must(a.Sessions(ctx))(t), must(a.Snapshots(ctx))(t); len(sessions) != 1 || len(snapshots) != 1 {
			t.Errorf("a still has %+v and %+v", sessions, snapshots)
		}
	})

	t.Run("activity", func(t *testing.T) {
		eventually(t, "the failed job is in the charts", func() bool {
			return slices.ContainsFunc(must(b.Activity(ctx, time.Minute))(t).Points, func(p schema.ActivityPoint) bool { return p.Ended["error"] == 1 && p.LatencyP50MS > 0 })
		})
	})

	t.Run("history and usage outlast a restart", func(t *testing.T) {
		before := must(olga.Usage(ctx, schema.UsageFilter{}))(t).Tenants
		if row := before[0]; len(before) != 2 || row.Executions != 3 || before[1].Executions != 2 || row.CPUMS < 200 || row.SessionMS <= 0 ||
			row.MemoryMBMS < 512*row.SessionMS || row.SnapshotBytes <= 0 || row.PausedSessions != 1 {
			t.Errorf("the usage is %+v", before)
		}
		fleet.Stop()
		olga := connect(t, fleettest.Dev(t, args...).URL, client.WithAPIKey("olga-key"))
		lists(t, olga, schema.ExecutionFilter{}, everything...)
		for i, row := range must(olga.Usage(ctx, schema.UsageFilter{}))(t).Tenants {
			if row.Executions != before[i].Executions || int(row.CPUMS) != int(before[i].CPUMS) {
				t.Errorf("%+v became %+v", before[i], row)
			}
		}
		if rows := must(olga.Usage(ctx, schema.UsageFilter{Until: time.Now().AddDate(0, 0, -2)}))(t).Tenants; rows[0].Executions != 0 {
			t.Errorf("two days ago the usage was %+v", rows)
		}
	})
}

func TestCordonAndDrain(t *testing.T) {
	t.Parallel()
	bus, ctx := fleettest.NATS(t), t.Context()
	fleettest.Worker(t, bus, "--name", "one")
	c, other := connect(t, fleettest.Dispatcher(t, bus).URL), connect(t, fleettest.Dispatcher(t, bus).URL)
	session := must(c.CreateSession(ctx, schema.SessionRequest{}))(t)
	must(session.Upload(ctx, "note", strings.NewReader("kept")))(t)

	if status := must(c.Cordon(ctx, "one"))(t); !status.Cordoned || status.Draining {
		t.Errorf("got %+v", status)
	}
	expect(t, c, submit(t, c, schema.Request{Code: "1", QueueTimeoutMS: 500}), schema.StatusExpired)
	_, err := c.CreateSession(ctx, schema.SessionRequest{})
	refused(t, err, schema.CodeUnavailable)
	_, err = c.Cordon(ctx, "none")
	refused(t, err, schema.CodeNotFound)

	fleettest.Worker(t, bus, "--name", "two")
	must(other.Drain(ctx, "one"))(t)
	eventually(t, "the worker is empty", func() bool {
		one := must(c.Fleet(ctx))(t).Workers[0]
		return one.Cordoned && !one.Draining && one.Sessions == 0
	})
	result := must(session.Run(ctx, python("print(open('note').read())")))(t)
	if result.Worker != "two" || result.Stdout != "kept\n" {
		t.Errorf("got %+v", result)
	}
	lists(t, other, schema.ExecutionFilter{Session: session.ID()}, result.ID)

	must(c.Cordon(ctx, "two"))(t)
	id := submit(t, c, python("1"))
	must(c.Uncordon(ctx, "one"))(t)
	if result := expect(t, c, id, schema.StatusOK); result.Worker != "one" {
		t.Errorf("got %+v", result)
	}
	for _, each := range []*client.Client{c, other} {
		eventually(t, "each execution counts once", func() bool { return must(each.Usage(ctx, schema.UsageFilter{}))(t).Tenants[0].Executions == 3 })
	}
}

func TestRulesForSessions(t *testing.T) {
	t.Parallel()
	policy := fleettest.PolicyFile(t, tenantBlock("a", "max_running = 3\nmax_sessions = 2\nmax_session_lifetime_ms = 600000\ndefault_limits { memory_mb = 200 }"))
	bus, ctx := fleettest.NATS(t), t.Context()
	fleettest.Worker(t, bus)
	urls := []string{fleettest.Dispatcher(t, bus, "--config", policy).URL, fleettest.Dispatcher(t, bus, "--config", policy).URL}
	a := connect(t, urls[0], client.WithAPIKey("a-key"))
	race := func(urls ...string) (made []schema.Session) {
		var racing sync.WaitGroup
		for i := range 6 {
			c := connect(t, urls[i%len(urls)], client.WithAPIKey("a-key"))
			racing.Go(func() {
				if _, err := c.CreateSession(ctx, schema.SessionRequest{}); err != nil && !is(err, schema.CodeQueueFull) {
					t.Error(err)
				}
			})
		}
		racing.Wait()
		return must(a.Sessions(ctx))(t)
	}
	if made := race(urls...); len(made) > 2 {
		t.Fatalf("two dispatchers made %d sessions", len(made))
	}
	made := race(urls[0])
	if len(made) != 2 || made[0].Limits.MemoryMB != 200 {
		t.Fatalf("the sessions are %+v", made)
	}
	expect(t, a, submit(t, a, python("bytearray(300 << 20).replace(b'\\0', b'1')")), schema.StatusMemoryLimit)
	check(t, a.Session(made[1].ID).Delete(ctx))

	_, err := a.CreateSession(ctx, schema.SessionRequest{Lifetimes: schema.Lifetimes{LifetimeMS: 600_001}})
	refused(t, err, schema.CodeForbidden)
	session := a.Session(made[0].ID)
	for range 2 { // running, and then paused
		_, err = session.Extend(ctx, schema.Lifetimes{LifetimeMS: 600_000})
		refused(t, err, schema.CodeForbidden)
		must(session.Extend(ctx, schema.Lifetimes{LifetimeMS: 400_000}))(t)
		must(session.Pause(ctx, schema.PauseRequest{}))(t)
	}
	withinCap := func() {
		t.Helper()
		for _, s := range must(a.Sessions(ctx))(t) {
			if life := s.ExpiresAt.Sub(s.CreatedAt); life > 10*time.Minute {
				t.Errorf("%s lives for %v", s.ID, life)
			}
		}
	}
	fork := must(session.Fork(ctx, schema.ForkRequest{}))(t)[0]
	withinCap()
	check(t, fork.Delete(ctx))

	e2b := func(path, body string) string {
		status, text := send(t, "POST", urls[0]+path, body, "X-API-Key", "a-key")
		if withinCap(); status >= 300 {
			t.Fatalf("%s got %d %s", path, status, text)
		}
		return text
	}
	var sandbox struct{ SandboxID string }
	check(t, json.Unmarshal([]byte(e2b("/sandboxes", `{"templateID": "base", "timeout": 518400}`)), &sandbox))
	e2b("/sandboxes/"+sandbox.SandboxID+"/timeout", `{"timeout": 518400}`)
	e2b("/sandboxes/"+sandbox.SandboxID+"/pause", `{}`)
	e2b("/sandboxes/"+sandbox.SandboxID+"/connect", `{"timeout": 518400}`)
}
