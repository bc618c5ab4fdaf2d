//go:build linux

package e2e

import (
	"strings"
	"testing"

	"github.com/sandfleet/sandfleet/client"
	"github.com/sandfleet/sandfleet/e2e/fleettest"
	"github.com/sandfleet/sandfleet/internal/launch"
	"github.com/sandfleet/sandfleet/schema"
)

func askedToUpgrade(t *testing.T, err error) {
	t.Helper()
	if refused(t, err, schema.CodeUnavailable); !strings.Contains(err.Error(), "upgrade") {
		t.Errorf("the refusal is %q", err)
	}
}

func TestEarlierWorkerUnderThisDispatcher(t *testing.T) {
	t.Parallel()
	earlier, bus := fleettest.Earlier(t), fleettest.NATS(t)
	dispatcher, old := fleettest.Dispatcher(t, bus), earlier.Worker(t, bus, "--name", "earlier")
	c := connect(t, dispatcher.URL)
	expect(t, c, submit(t, c, schema.Request{Code: "print(1)", User: schema.Unprivileged}), schema.StatusOK)

	s := open(t, c, schema.SessionRequest{})
	if info, err := s.Info(t.Context()); err != nil || info.Limits.DiskMB != schema.DefaultLimits().DiskMB {
		t.Errorf("a session whose files are in memory has %+v, with error %v", info.Limits, err)
	}
	if result, err := s.Run(t.Context(), python("print(1)")); err != nil || result.Stdout != "1\n" {
		t.Errorf("a plain cell gave %+v and %v", result, err)
	}
	for _, req := range []schema.Request{
		{Command: []string{"true"}}, {Code: "1", User: schema.Root}, {Code: "1", Cwd: "/tmp"},
		{Code: "1", Files: []schema.InputFile{{Path: "a", Mode: "0755"}}}, {Code: "1", Language: schema.Perl},
	} {
		_, err := s.Run(t.Context(), req)
		askedToUpgrade(t, err)
	}
	askedToUpgrade(t, failure(s.Pause(t.Context(), schema.PauseRequest{})))
	askedToUpgrade(t, failure(s.Snapshot(t.Context(), schema.SnapshotRequest{})))
	askedToUpgrade(t, failure(c.CreateSession(t.Context(), schema.SessionRequest{OnIdle: schema.IdlePause})))
	if list, err := c.Sessions(t.Context()); err != nil || len(list) != 1 || list[0].State != schema.SessionRunning {
		t.Errorf("the sessions are %+v, with error %v", list, err)
	}
	files := dispatcher.URL + "/v1/sessions/" + s.ID() + "/files/a"
	if status, body := send(t, "PUT", files+"?user=root", "text"); status != 503 || !strings.Contains(body, "upgrade") {
		t.Errorf("writing as root got %d %s", status, body)
	}

	id := submit(t, c, schema.Request{Code: "import os; print(os.getcwd())", Cwd: "/tmp"})
	logged(t, old, "left a job for another worker.*"+id)
	graded := submit(t, c, schema.Request{Code: "print(1)", Cases: []schema.Case{{Expected: new("2")}}})
	logged(t, old, "left a job for another worker.*"+graded)
	expect(t, c, submit(t, c, schema.Request{Command: []string{"true"}, QueueTimeoutMS: 500}), schema.StatusExpired)
	fleettest.Worker(t, bus, "--name", "upgraded")
	eventually(t, "the dispatcher knows that both are ready", func() bool {
		fleet, err := c.Fleet(t.Context())
		return err == nil && launch.CheckWorkers(fleet, 2) == nil
	})
	if info, err := open(t, c, schema.SessionRequest{}).Info(t.Context()); err != nil || info.Worker != "upgraded" || info.Limits.DiskMB != schema.DefaultDiskLimits().DiskMB {
		t.Errorf("the next session is %+v, with error %v", info, err)
	}
	old.Stop()
	expect(t, c, graded, schema.StatusWrongAnswer)
	if result := expect(t, c, id, schema.StatusOK); result.Worker != "upgraded" || result.Attempt != 1 {
		t.Errorf("the job that waited gave %+v", result)
	}
}

func TestThisWorkerUnderAnEarlierDispatcher(t *testing.T) {
	t.Parallel()
	earlier, bus := fleettest.Earlier(t), fleettest.NATS(t)
	old, upgraded := connect(t, earlier.Dispatcher(t, bus).URL), connect(t, fleettest.Dispatcher(t, bus).URL)
	fleettest.Worker(t, bus)
	expect(t, upgraded, submit(t, old, python("print(1)")), schema.StatusOK)
	expect(t, old, submit(t, upgraded, python("print(1)")), schema.StatusOK)
	id := submit(t, upgraded, schema.Request{Code: "print(1)", Cwd: "/tmp"})
	expect(t, upgraded, id, schema.StatusOK)
	expect(t, old, id, schema.StatusOK)

	s := open(t, old, schema.SessionRequest{})
	_, err := s.Upload(t.Context(), "a", strings.NewReader("text"))
	check(t, err)
	if result, err := s.Run(t.Context(), python("print(open('a').read())")); err != nil || result.Stdout != "text\n" {
		t.Errorf("the cell gave %+v and %v", result, err)
	}

	// Such a session cannot be paused, but a fork of it can.
	mark(t, s, "one")
	askedToUpgrade(t, failure(upgraded.Session(s.ID()).Pause(t.Context(), schema.PauseRequest{})))
	forks, err := upgraded.Session(s.ID()).Fork(t.Context(), schema.ForkRequest{})
	check(t, err)
	expectMark(t, forks[0], "one")
	pause(t, forks[0])
	mark(t, forks[0], "resumed")
	for _, c := range []*client.Client{old, upgraded} {
		if list, err := c.Sessions(t.Context()); err != nil || len(list) != 2 {
			t.Errorf("the sessions are %+v, with error %v", list, err)
		}
	}
}
