package sandboxtest

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/sandfleet/sandfleet/internal/session"
	"github.com/sandfleet/sandfleet/internal/tunnel"
	"github.com/sandfleet/sandfleet/schema"
)

// reader keeps its own place in a command's output.
type reader struct {
	notebook
	pid   int
	place string
	exit  *schema.Exit
}

func (n notebook) start(t *testing.T, c session.Command) *reader {
	t.Helper()
	pid, err := n.Start(t.Context(), c)
	must(t, err)
	return &reader{notebook: n, pid: pid}
}

// until reads on to a piece of text, or with none to the command's end.
func (r *reader) until(t *testing.T, want string) (output string) {
	t.Helper()
	for waited := int64(0); r.exit == nil && (want == "" || !strings.Contains(output, want)); {
		part, err := r.Output(t.Context(), r.pid, schema.Reading{From: r.place, WaitMS: schema.MaxWaitMS})
		must(t, err)
		if part.Next == r.place {
			if waited++; waited >= r.rig.Slow {
				break
			}
		}
		for _, event := range part.Events {
			output += event.Text
		}
		r.place, r.exit = part.Next, part.Exit
	}
	if !strings.Contains(output, want) || want == "" && r.exit == nil {
		t.Fatalf("got %q and the exit %v, want %q", output, r.exit, want)
	}
	return output
}

func (r *reader) say(t *testing.T, text string) {
	t.Helper()
	must(t, r.Input(t.Context(), r.pid, []byte(text), false))
}

func shellIn(user schema.User) session.Command {
	return session.Command{Argv: []string{"bash", "--norc"}, User: user, Terminal: &schema.TerminalSize{Rows: 30, Cols: 100}}
}

func (r rig) interactive(t *testing.T) {
	n := r.open(t, schema.SessionRequest{})
	t.Run("Replay", n.replay)
	t.Run("Terminal", n.terminal)
	t.Run("Watch", n.watch)
	t.Run("Metadata", n.metadata)
	t.Run("Tunnel", n.tunnel)
	t.Run("Usage", func(t *testing.T) {
		check{}.verify(t, n.run(t, python("held = b'x' * (64 << 20); open('big', 'wb').write(held); import os; os.sync()")))
		sample, cpu, err := n.Usage(t.Context())
		must(t, err)
		equal(t, fmt.Sprint("counted in ", sample, cpu), sample.MemoryBytes >= 64<<20 && sample.DiskBytes >= 64<<20 && cpu > 0, true)
	})
}

func (n notebook) replay(t *testing.T) {
	first := n.start(t, session.Command{Argv: []string{"sh", "-c", `printf 'a\303'; read x; printf '\251'; exit 3`}, Stdin: true})
	equal(t, "the first part", first.until(t, "a"), "a")
	first.say(t, "\n")
	equal(t, "the rest of the character", first.until(t, ""), "é")
	equal(t, "exit code", *first.exit.ExitCode, 3)
	equal(t, "replayed", (&reader{notebook: n, pid: first.pid}).until(t, ""), "aé")
	_, err := n.Output(t.Context(), first.pid, schema.Reading{From: "1-zz"})
	refused(t, "a place that was made up", err, schema.CodeInvalidRequest)

	flood := n.start(t, session.Command{Argv: []string{"seq", "500000"}})
	lines := strings.Fields(flood.until(t, ""))
	equal(t, "lines", fmt.Sprint(len(lines), lines[len(lines)-1:]), "500000 [500000]")
	part, err := n.Output(t.Context(), flood.pid, schema.Reading{})
	must(t, err)
	equal(t, "the start of more than is kept is missed", part.Missed, true)
}

func (n notebook) terminal(t *testing.T) {
	shell := n.start(t, shellIn(""))
	// Just before each prompt, readline reads the size and writes it back, which would undo a resize in between.
	shell.say(t, `PS1="$(stty size) $TERM $(id -un)$ "`+"\n")
	shell.until(t, "30 100 xterm-256color user$ ")
	must(t, n.Resize(t.Context(), shell.pid, schema.TerminalSize{Rows: 7, Cols: 200}))
	shell.say(t, "stty size; sh -c 'echo a$0; exec sleep 9999' sleep\n")
	if shown := shell.until(t, "asleep"); !strings.Contains(shown, "7 200") {
		t.Errorf("after a resize to 7 by 200, it shows %q", shown)
	}
	shell.say(t, "\x03")
	shell.until(t, "$ ")
	shell.say(t, "exit\n")
	shell.until(t, "")
	equal(t, "exit code", *shell.exit.ExitCode, 130)

	root := n.start(t, shellIn(schema.Root))
	root.say(t, "echo is$(id -un)\n")
	root.until(t, "isroot")
	root.say(t, "exec cat\n")
	must(t, n.Signal(t.Context(), root.pid, schema.SignalNumber("SIGKILL")))
	root.until(t, "")
	equal(t, "signal", root.exit.Signal, "SIGKILL")

	t.Run("DevTTY", func(t *testing.T) {
		output := n.start(t, session.Command{Argv: []string{"sh", "-c", "echo mine >/dev/tty"}, Terminal: &schema.TerminalSize{Rows: 1, Cols: 9}}).until(t, "")
		if n.rig.Isolation == "runsc" && output != "mine\r\n" {
			t.Skip("this runsc has no /dev/tty: ", output)
		}
		equal(t, "output", output, "mine\r\n")
	})
	piped := n.start(t, session.Command{Argv: []string{"cat"}, Stdin: true})
	refused(t, "resize with no terminal", n.Resize(t.Context(), piped.pid, schema.TerminalSize{Rows: 1, Cols: 1}), schema.CodeConflict)
	must(t, n.Input(t.Context(), piped.pid, nil, true))
	typed := n.start(t, session.Command{Argv: []string{"sh", "-c", "cat; seq 9000"}, Terminal: &schema.TerminalSize{Rows: 1, Cols: 9}})
	must(t, n.Input(t.Context(), typed.pid, nil, true))
	equal(t, "the last lines", strings.HasSuffix(typed.until(t, ""), "8999\r\n9000\r\n"), true)
}

func (n notebook) unread(t *testing.T, watch schema.Watch) (seen []string) {
	t.Helper()
	found, err := n.Changes(t.Context(), watch.ID, schema.Reading{From: schema.Unread})
	must(t, err)
	for _, change := range found.Changes {
		seen = append(seen, string(change.Type)+" "+change.Name)
	}
	return seen
}

func (n notebook) watch(t *testing.T) {
	ctx := t.Context()
	must(t, n.Mkdir(ctx, "watched/old"))
	deep, err := n.Watch(ctx, schema.WatchRequest{Path: "watched", Recursive: true})
	must(t, err)
	flat, err := n.Watch(ctx, schema.WatchRequest{Path: "watched"})
	must(t, err)
	_, err = n.Write(ctx, "watched/old/up", strings.NewReader("x"))
	must(t, err)
	equal(t, "an upload", fmt.Sprint(n.unread(t, deep)), "[create old/up chmod old/up write old/up]")
	check{}.verify(t, n.run(t, bash("cd watched; mkdir -p a/b; echo 1 >a/b/f; mv old new")))
	seen := n.unread(t, deep)
	equal(t, fmt.Sprint("a file in a new folder is among ", seen), slices.Contains(seen, "write a/b/f"), true)
	check{}.verify(t, n.run(t, bash("rm watched/new/up")))
	equal(t, "in a moved folder", fmt.Sprint(n.unread(t, deep)), "[remove new/up]")
	equal(t, "one level", fmt.Sprint(n.unread(t, flat)), "[create a rename old create new]")
	again, err := n.Changes(ctx, flat.ID, schema.Reading{})
	must(t, err)
	equal(t, "replayed", again.Changes[0], schema.Change{Type: schema.ChangeCreate, Name: "a", Path: "/home/user/watched/a"})

	must(t, n.Unwatch(ctx, deep.ID))
	refused(t, "deleted twice", n.Unwatch(ctx, deep.ID), schema.CodeNotFound)
	for path, code := range map[string]schema.Code{"absent": schema.CodeNotFound, "/etc/passwd": schema.CodeInvalidRequest} {
		_, err = n.Watch(ctx, schema.WatchRequest{Path: path})
		refused(t, "watch "+path, err, code)
	}
	if n.rig.can.Owners {
		check{}.verify(t, n.run(t, bash("mkdir -m 0 shut")))
		_, err = n.Watch(ctx, schema.WatchRequest{Path: "shut"})
		refused(t, "watch an unreadable folder", err, schema.CodeForbidden)
	}
}

func (n notebook) metadata(t *testing.T) {
	_, err := n.WriteWith(t.Context(), "tagged", schema.FileOptions{Mode: "0500", Metadata: schema.FileMetadata{"by": "é"}}, strings.NewReader("x"))
	if err != nil && n.rig.Isolation == "runsc" && strings.Contains(err.Error(), "take no metadata") {
		t.Skip(err)
	}
	must(t, err)
	check{stdout: "é\n"}.verify(t, n.run(t, python("import os; os.symlink('tagged', 'link'); print(os.getxattr('tagged', 'user.by').decode())")))
	info, err := n.Stat(t.Context(), "link")
	must(t, err)
	equal(t, "described", fmt.Sprintf("%s %s %o %v", info.Owner, info.Target, info.Mode, *info.Metadata), "user /home/user/tagged 500 map[by:é]")
	if n.rig.can.Owners {
		info, err = n.Stat(t.Context(), "/etc/passwd")
		must(t, err)
		equal(t, "the image's", info.Owner+":"+info.Group, "root:root")
	}
}

// echoServer answers each connection only once that has sent all.
const echoServer = `
import socket
server = socket.create_server(("127.0.0.1", 7000)); print("listening", flush=True)
while True:
    with server.accept()[0] as peer: peer.sendall(peer.makefile("rb").read())`

func (n notebook) echo(t *testing.T, size int) {
	t.Helper()
	conn, err := tunnel.Dial(t.Context(), n, 7000)
	must(t, err)
	defer conn.Close()
	sent := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{}).Read(sent)
	_, err = conn.Write(sent)
	must(t, errors.Join(err, conn.CloseWrite()))
	got, err := io.ReadAll(conn)
	must(t, err)
	equal(t, "echoed "+strconv.Itoa(len(got))+" bytes, the same", bytes.Equal(got, sent), true)
}

func (n notebook) tunnel(t *testing.T) {
	ctx := t.Context()
	_, err := n.Connect(ctx, 7000)
	refused(t, "no server", err, schema.CodeConflict)
	n.start(t, session.Command{Argv: []string{"python3", "-c", echoServer}}).until(t, "listening")
	n.echo(t, 3<<20)

	made, err := n.Connect(ctx, 7000)
	must(t, err)
	for _, part := range []schema.Sending{{Input: schema.Input{Text: "ab"}}, {Input: schema.Input{Text: "ab"}}, {Input: schema.Input{Text: "bc", Close: true}, Offset: 1}} {
		must(t, n.Send(ctx, made.ID, part))
	}
	refused(t, "a gap", n.Send(ctx, made.ID, schema.Sending{Offset: 9}), schema.CodeInvalidRequest)
	for range 2 {
		part, err := n.Receive(ctx, made.ID, schema.Reading{WaitMS: schema.MaxWaitMS})
		must(t, err)
		equal(t, "repeated calls carry", string(part.Bytes), "abc")
	}
	must(t, n.Disconnect(ctx, made.ID))
	check{}.verify(t, n.run(t, python(`import socket; rude = socket.create_server(("127.0.0.1", 7001))`)))
	reset, err := tunnel.Dial(ctx, n, 7001)
	must(t, err)
	defer reset.Close()
	check{}.verify(t, n.run(t, python("rude.close()")))
	_, err = io.ReadAll(reset)
	refused(t, "a reset", err, schema.CodeConflict)
	refused(t, "closed", n.Send(ctx, made.ID, schema.Sending{}), schema.CodeNotFound)
}

func (p pair) interactive(t *testing.T) {
	n := p.here.open(t, schema.SessionRequest{})
	shell := n.start(t, shellIn(""))
	shell.say(t, "kept=4; echo a$kept\n")
	shell.until(t, "a4")
	watch, err := n.Watch(t.Context(), schema.WatchRequest{Path: ".", Recursive: true})
	must(t, err)
	must(t, n.Mkdir(t.Context(), "before"))
	saved := p.here.save(t, n, true)
	equal(t, "why no memory", saved.WhyNoMemory, "")
	for _, shell.notebook = range []notebook{n, p.there.resume(t, schema.Limits{}, nil, p.there.origin(t, saved, true), true)} {
		shell := *shell
		shell.say(t, "mkdir before/after; echo b$kept $(stty size)\n")
		shell.until(t, "b4 30 100")
		equal(t, "changes", fmt.Sprint(shell.unread(t, watch)), "[create before create before/after]")
	}
}
