package main

import (
	"strings"
	"testing"

	"github.com/sandfleet/sandfleet/client"
	"github.com/sandfleet/sandfleet/e2e/fleettest"
	"github.com/sandfleet/sandfleet/schema"
)

func TestOperatorsCommands(t *testing.T) {
	fleet := fleettest.Dev(t, "--name", "only")
	s := shell{t, fleet.URL, t.TempDir()}
	c, err := client.New(fleet.URL)
	if err != nil {
		t.Fatal(err)
	}
	defer c.Close()
	code := `print("\x1b[2J\x9b"); raise ValueError("\x1b]0;title\x07")`
	hostile, err := c.Run(t.Context(), schema.Request{Code: code, Labels: map[string]string{"k": "\x1b[31m\n\u202e"}})
	if err != nil {
		t.Fatal(err)
	}
	table := s.expect(0, "", "", "ps", "--status", "error", "--since", "1h")
	if s.shows(table, hostile.ID, "default", "ValueError"); strings.ContainsAny(table, "\x1b\x07\u202e") || strings.Count(table, "\n") != 2 {
		t.Errorf("the table is %q", table)
	}
	s.same(s.expect(0, "exit code 1", "", "logs", hostile.ID), `\x1b[2J\u009b`+"\n")
	s.same(s.expect(0, "exit code 1", "", "logs", "--raw", hostile.ID), "\x1b[2J\u009b\n")
	s.same(s.expect(0, "", "", "logs", "--code", hostile.ID), code+"\n")
	s.expect(1, "write a time", "", "ps", "--since", "yesterday")

	session := strings.TrimSpace(s.expect(0, "", "", "session", "create"))
	s.shows(s.expect(0, "", "", "drain", "--cordon", "only"), "cordoned")
	queued, err := c.Submit(t.Context(), schema.Request{Code: "1"})
	if page := answerOf[schema.ExecutionPage](s, "ps", "--active"); err != nil || len(page.Executions) != 1 || page.Executions[0].ID != queued.ID {
		t.Errorf("got %+v and %v", page, err)
	}
	s.expect(0, "--cursor", "", "ps", "-n", "1")
	s.shows(s.expect(0, "", "", "drain", "--wait", "only"), "cordoned")
	s.shows(s.expect(1, "no execution", "", "kill", "mistyped", queued.ID, session), "not_found", "canceled", "deleted")
	s.shows(s.expect(0, "", "", "drain", "--undo", "only"), "ready")
	s.expect(1, "no live worker", "", "drain", "other")

	s.shows(s.expect(0, "in UTC", "", "usage"), "EXECUTIONS", "default", "0/10000")
	if rows := answerOf[schema.UsageReport](s, "usage").Tenants; len(rows) != 1 || rows[0].Executions != 2 {
		t.Errorf("the usage is %+v", rows)
	}
}
