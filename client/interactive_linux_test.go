package client_test

import (
	"fmt"
	"io"
	"strings"
	"testing"

	"github.com/sandfleet/sandfleet/client"
	"github.com/sandfleet/sandfleet/schema"
)

func expectSame(t *testing.T, got any, want string) {
	t.Helper()
	if fmt.Sprint(got) != want {
		t.Errorf("got %q, want %q", fmt.Sprint(got), want)
	}
}

func succeed(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func followed(t *testing.T, command *client.Command) (output string, exit schema.Exit) {
	exit = must(command.Follow(t.Context(), func(part schema.CommandOutput) {
		for _, event := range part.Events {
			output += event.Text
		}
	}))
	return output, exit
}

func TestBackgroundCommands(t *testing.T) {
	overBoth(t, func(t *testing.T, c *client.Client) {
		ctx, s := t.Context(), newSession(t, c, schema.Limits{})
		terminal := must(s.Start(ctx, schema.CommandRequest{Command: []string{"sh", "-c", "read x; stty size"}, Terminal: &schema.TerminalSize{Rows: 1, Cols: 1}, Tag: "mine"}))
		succeed(t, terminal.Resize(ctx, schema.TerminalSize{Rows: 5, Cols: 50}))
		succeed(t, terminal.Input(ctx, schema.Input{Text: "é\n"}))
		output, _ := followed(t, connect(t, dev.URL).Session(s.ID()).Command(terminal.PID))
		expectSame(t, output, "é\r\n5 50\r\n")

		// Each of these bytes takes the most room that one can in JSON.
		output, _ = followed(t, must(s.Start(ctx, schema.CommandRequest{Command: []string{"python3", "-c", `import os; os.write(1, (b"\0" * 999 + b"\xff") * 900)`}})))
		expectSame(t, strings.Count(output, "\x00"), "899100")

		sleeper := must(s.Start(ctx, schema.CommandRequest{Command: []string{"sleep", "999"}}))
		expectSame(t, must(sleeper.Output(ctx, schema.Reading{})), "{[] 0 false <nil>}")
		expectSame(t, strings.Contains(sleeper.Signal(ctx, "15").Error(), "give the name"), "true")
		succeed(t, sleeper.Signal(ctx, "term"))
		_, exit := followed(t, sleeper)
		all := must(s.Commands(ctx))
		expectSame(t, []any{exit.Signal, len(all), all[0].Tag, *all[0].Exit.ExitCode}, "[SIGTERM 3 mine 0]")
	})
}

func TestWatchesContextsAndFileOptions(t *testing.T) {
	overBoth(t, func(t *testing.T, c *client.Client) {
		ctx, s := t.Context(), newSession(t, c, schema.Limits{})
		watch := must(s.CreateWatch(ctx, schema.WatchRequest{Path: "."}))
		go s.UploadWith(ctx, "run", schema.FileOptions{Mode: "0755", Metadata: schema.FileMetadata{"k": "a=b&c"}}, strings.NewReader("x")) //nolint:errcheck // the watch shows it
		expectSame(t, must(watch.Changes(ctx, schema.Reading{WaitMS: schema.MaxWaitMS})).Changes[0], "{create run /home/user/run}")
		succeed(t, watch.Delete(ctx))
		for _, entry := range must(s.List(ctx, "")) {
			if entry.Name == "run" {
				expectSame(t, []any{entry.Mode, *entry.Metadata}, "[493 map[k:a=b&c]]")
			}
		}

		for _, name := range []string{"", "a/b"} {
			must(s.Run(ctx, schema.Request{Code: "x = 1", Context: name}))
		}
		expectSame(t, must(s.Contexts(ctx)), "[{-  } {a/b  }]")
		succeed(t, s.DeleteContext(ctx, "a/b"))
		succeed(t, s.DeleteContext(ctx, ""))
		expectSame(t, must(s.Run(ctx, schema.Request{Code: "x"})).Exception.Name, "NameError")
		expectSame(t, len(must(s.Usage(ctx))), "1")
	})
}

func TestDial(t *testing.T) {
	overBoth(t, func(t *testing.T, c *client.Client) {
		ctx, s := t.Context(), newSession(t, c, schema.Limits{})
		must(s.Run(ctx, schema.Request{Code: `import socket; server = socket.create_server(("::1", 7000), family=socket.AF_INET6)`}))
		conn := must(s.Dial(ctx, 7000))
		defer conn.Close()
		go s.Run(ctx, schema.Request{Code: `with server.accept()[0] as peer: peer.sendall(peer.makefile("rb").read().upper())`}) //nolint:errcheck // the answer shows it
		must(io.WriteString(conn, strings.Repeat("a", 2<<20)))
		succeed(t, conn.CloseWrite())
		expectSame(t, strings.Count(string(must(io.ReadAll(conn))), "A"), "2097152")

		cut := must(s.Dial(ctx, 7000))
		defer cut.Close()
		must(s.Pause(ctx, schema.PauseRequest{Memory: new(false)}))
		if _, err := io.ReadAll(cut); err == nil {
			t.Error("a pause passed for the server's own end")
		}
		expectSame(t, must(s.Info(ctx)).State, "paused")
	})
}

func TestRefusalsOfTheInteractiveRoutes(t *testing.T) {
	session := "/v1/sessions/" + newSession(t, connect(t, dev.URL), schema.Limits{}).ID()
	expectStatus(t, 400, "command is missing", "POST", session+"/commands", "")
	expectStatus(t, 400, "command is empty", "POST", session+"/commands", `{"command": []}`)
	expectStatus(t, 400, "terminal.rows is 0", "POST", session+"/commands", `{"command": ["sh"], "terminal": {"rows": 0, "cols": 1}}`)
	expectStatus(t, 404, "working folder", "POST", session+"/commands", `{"command": ["sh"], "cwd": "absent"}`)
	expectStatus(t, 400, "pid is", "GET", session+"/commands/x/output", "")
	expectStatus(t, 404, "process id 99", "GET", session+"/commands/99/output", "")
	expectStatus(t, 400, "0 to 30000", "GET", session+"/commands/99/output?wait_ms=30001", "")
	expectStatus(t, 400, "keep one", "POST", session+"/commands/99/input", `{"text": "a", "base64": "YQ=="}`)
	expectStatus(t, 404, "no such watch", "GET", session+"/watches/none", "")
	expectStatus(t, 404, "no context", "DELETE", session+"/contexts/none", "")
	expectStatus(t, 400, "1 to 65535", "POST", session+"/ports", `{"port": 65536}`)
	expectStatus(t, 409, "nothing listens on port 81", "POST", session+"/connections", `{"port": 81}`)
	expectStatus(t, 400, "deny[0]", "PUT", session+"/egress", `{"deny": ["example.com:443"]}`)
	expectStatus(t, 400, "octal", "PUT", session+"/files/a?mode=rwx", "")
}
