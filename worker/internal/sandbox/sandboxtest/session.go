package sandboxtest

import (
	"errors"
	"fmt"
	"io"
	"strings"
	"syscall"
	"testing"
	"testing/iotest"

	"github.com/sandfleet/sandfleet/internal/session"
	"github.com/sandfleet/sandfleet/schema"
)

func (n notebook) read(t *testing.T, path string) string {
	t.Helper()
	var content strings.Builder
	must(t, n.Read(t.Context(), path, 0, -1, &content))
	return content.String()
}

func refused(t *testing.T, what string, err error, want schema.Code) {
	t.Helper()
	if refusal, ok := errors.AsType[*schema.Error](err); !ok || refusal.Code != want {
		t.Errorf("%s: got %v, want %s", what, err, want)
	}
}

func (r rig) sessionFiles(t *testing.T) {
	n, ctx := r.open(t, schema.SessionRequest{Limits: schema.Limits{DiskMB: 4}}), t.Context()
	write := func(path string, content io.Reader) error {
		_, err := n.Write(ctx, path, content)
		return err
	}
	must(t, write("dir/é $(x).txt", strings.NewReader("text")))
	check{}.verify(t, n.run(t, bash(
		"echo -n ! >>dir/*; ln -s /home/user/dir in; ln -s ../../../../../../etc out; ln -s ../../proc/1/environ env; mkfifo pipe")))

	t.Run("RoundTrip", func(t *testing.T) {
		equal(t, "content", n.read(t, "/home/user/in/é $(x).txt"), "text!")
		must(t, n.Rename(ctx, "dir/é $(x).txt", "/tmp/new/moved"))
		entries, err := n.List(ctx, "/tmp/new")
		must(t, err)
		equal(t, "listing", fmt.Sprintln(len(entries), entries[0].Path, entries[0].SizeBytes), "1 /tmp/new/moved 5\n")
		must(t, n.Remove(ctx, "/tmp/new"))
		refused(t, "remove again", n.Remove(ctx, "/tmp/new"), schema.CodeNotFound)
		refused(t, "mkdir", n.Mkdir(ctx, "dir"), schema.CodeConflict)
	})
	t.Run("NothingLeadsOut", func(t *testing.T) {
		for _, path := range []string{"/etc/hostname", "../../../../etc/hostname", "out/hostname"} {
			equal(t, path, n.read(t, path), "sandbox\n")
		}
		for _, files := range []session.Files{n, n.As(schema.Root)} {
			for _, path := range []string{"env", "/proc/self/mem", "/dev/stdin", "/dev/zero"} {
				refused(t, "read "+path, files.Read(ctx, path, 0, -1, io.Discard), schema.CodeInvalidRequest)
			}
			_, err := files.Write(ctx, "/proc/self/oom_score_adj", strings.NewReader("1"))
			refused(t, "write to /proc", err, schema.CodeInvalidRequest)
		}
		refused(t, "read a pipe", n.Read(ctx, "pipe", 0, -1, io.Discard), schema.CodeInvalidRequest)
	})
	t.Run("FailedUploadKeepsTheOldFile", func(t *testing.T) {
		must(t, write("kept", strings.NewReader("old")))
		refused(t, "too large", write("kept", strings.NewReader(strings.Repeat("x", 5<<20))), schema.CodeTooLarge)
		broken := io.MultiReader(strings.NewReader("new"), iotest.ErrReader(io.ErrUnexpectedEOF))
		equal(t, "error", write("kept", broken), io.ErrUnexpectedEOF)
		equal(t, "content", n.read(t, "kept"), "old")
	})
	t.Run("ClosedSessionIsLost", func(t *testing.T) {
		n.Close()
		<-n.Done()
		_, err := n.Exec(ctx, python("1"), nil)
		refused(t, "cell", err, schema.CodeSessionLost)
		refused(t, "read", n.Read(ctx, "kept", 0, -1, io.Discard), schema.CodeSessionLost)
	})
}

func (r rig) commands(t *testing.T) {
	n, ctx := r.open(t, schema.SessionRequest{}), t.Context()
	start := func(c session.Command) int {
		pid, err := n.Start(ctx, c)
		must(t, err)
		return pid
	}
	follow := func(pid int) (output string, exit session.Exit) {
		exit, err := n.Attach(ctx, pid, func(event schema.Event) { output += event.Text })
		must(t, err)
		return output, exit
	}
	echo := start(session.Command{Argv: []string{"bash", "-c", "pwd; cat; exit 2"}, Dir: "/tmp", Stdin: true})
	sleep := start(session.Command{Argv: []string{"sleep", "9999"}})
	running, err := n.Running(ctx)
	must(t, err)
	equal(t, "running", len(running), 2)

	must(t, n.Input(ctx, echo, []byte("typed"), true))
	equal(t, "echo", fmt.Sprint(follow(echo)), "/tmp\ntyped{2 0}")
	must(t, n.Signal(ctx, sleep, int(syscall.SIGKILL)))
	equal(t, "sleep", fmt.Sprint(follow(sleep)), "{0 9}")
	equal(t, "missing", fmt.Sprint(follow(start(session.Command{Argv: []string{"absent"}}))), "absent: No such file or directory\n{127 0}")
}
