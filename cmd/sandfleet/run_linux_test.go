package main

import (
	"bufio"
	"encoding/json"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sandfleet/sandfleet/e2e/fleettest"
	"github.com/sandfleet/sandfleet/schema"
)

// shell runs the real binary in a folder of its own.
type shell struct {
	*testing.T
	url, dir string
}

func (s shell) command(args ...string) *exec.Cmd {
	cmd := exec.CommandContext(s.Context(), fleettest.Binary(s), args...)
	cmd.Dir, cmd.Env = s.dir, append(os.Environ(), "SANDFLEET_URL="+s.url, "SANDFLEET_API_KEY=")
	return cmd
}

// expect returns stdout, after checking the exit code and a part of stderr.
func (s shell) expect(code int, note, stdin string, args ...string) string {
	s.Helper()
	var stderr strings.Builder
	cmd := s.command(args...)
	cmd.Stdin, cmd.Stderr = strings.NewReader(stdin), &stderr
	stdout, _ := cmd.Output()
	if got := cmd.ProcessState.ExitCode(); got != code || !strings.Contains(stderr.String(), note) || note == "" && stderr.Len() > 0 {
		s.Errorf("%q: exit code %d and stderr %q, want %d and %q", args, got, stderr.String(), code, note)
	}
	return string(stdout)
}

func (s shell) same(got, want string) {
	s.Helper()
	if got != want {
		s.Errorf("got %d bytes, %.200q; want %d, %.200q", len(got), got, len(want), want)
	}
}

func (s shell) write(name, content string) {
	if err := os.WriteFile(filepath.Join(s.dir, name), []byte(content), 0o644); err != nil {
		s.Fatal(err)
	}
}

func (s shell) read(name string) string {
	data, err := os.ReadFile(filepath.Join(s.dir, name))
	if err != nil {
		s.Error(err)
	}
	return string(data)
}

// start returns once the program has printed its first line.
func (s shell) start(code string) (*exec.Cmd, io.Closer) {
	cmd := s.command("run", "--timeout", "10m", "-c", code)
	stdout, _ := cmd.StdoutPipe()
	if err := cmd.Start(); err != nil {
		s.Fatal(err)
	}
	if _, err := bufio.NewReader(stdout).ReadString('\n'); err != nil {
		s.Fatal(err)
	}
	return cmd, stdout
}

func TestRunNeedsNoFleet(t *testing.T) {
	s := shell{t, "", t.TempDir()}
	s.same(s.expect(0, "", "", "run", "-c", "print(6 * 7)"), "42\n")
	s.expect(125, "set SANDFLEET_URL", "", "run", "--image", "tasks/built-on-a-fleet", "-c", "1")
}

func TestRunAndStatus(t *testing.T) {
	fleet := fleettest.Dev(t)
	for transport, url := range map[string]string{"http": fleet.URL, "nats": fleet.NATSURL} {
		for name, test := range map[string]func(shell){
			"output": runPassesBytes, "verdicts": runExitsWithTheVerdict, "files": runMovesFiles, "signals": runStopsItsJob, "status": statusShowsTheWorker,
			"commands": runTakesACommand, "compiling": runCompiles,
		} {
			t.Run(transport+"/"+name, func(t *testing.T) { test(shell{t, url, t.TempDir()}) })
		}
	}
}

func runPassesBytes(s shell) {
	s.write("job.sh", "\ufeffecho \"$1 $V\"\r\ncat\r\necho oh >&2\r\nexit 3\r\n")
	s.same(s.expect(3, "oh\n", "a\xff\r\n", "run", "job.sh", "-e", "V=b=c", "--", "--flag"), "--flag b=c\na\xff\r\n")
	large := strings.Repeat("€uro\n", 500_000)
	s.same(s.expect(0, "", large, "run", "-l", "bash", "-c", "cat", "--output-bytes", "4000000"), large)
	var res schema.Result
	if err := json.Unmarshal([]byte(s.expect(1, "", "print(1); 1/0", "run", "-", "--json")), &res); err != nil || res.Stdout != "1\n" {
		s.Errorf("--json gave %+v, %v", res, err)
	}
}

func runExitsWithTheVerdict(s shell) {
	s.expect(124, "--timeout", "", "run", "-c", "while True: pass", "--timeout", "200ms")
	s.expect(139, "SIGSEGV", "", "run", "-l", "bash", "-c", "kill -SEGV $$")
	s.expect(125, "microvm", "", "run", "-c", "", "--tier", "strongest")
	s.expect(125, "--memory-mb is 0", "", "run", "-c", "", "--memory-mb", "0")
	s.expect(125, "with -c", "", "run", "print(1)")
	s.expect(125, "unknown flag: --verbose", "", "run", "-c", "", "--verbose")
	s.expect(125, "--timeout", "", "run", "-c", "", "--timeout", "soon")
}

func runMovesFiles(s shell) {
	s.write("in.txt", "kept")
	s.write("main.py", "import shutil, matplotlib.pyplot as plt\nshutil.copy('in.txt', 'out.txt')\nplt.plot([1, 2])\nplt.show()")
	s.expect(0, "saved made/plot-1.png", "", "run", "main.py", "--file", "in.txt", "--collect", "out*", "--out", "made", "--timeout", "5m")
	s.same(s.read("made/out.txt"), "kept")
	if !strings.HasPrefix(s.read("made/plot-1.png"), "\x89PNG") {
		s.Error("the plot is no PNG")
	}
}

func runTakesACommand(s shell) {
	s.write("tool", "#!/bin/sh\necho \"$1\" > main.py")
	if err := os.Chmod(filepath.Join(s.dir, "tool"), 0o700); err != nil {
		s.Fatal(err)
	}
	s.expect(0, "saved main.py", "", "run", "--file", "tool", "--collect", "*.py", "--command", "--", "./tool", "--flag")
	s.same(s.read("main.py"), "--flag\n")
	s.same(s.expect(0, "", "", "run", "--user", "root", "--cwd", "/etc", "-l", "bash", "-c", "touch new && id -u && pwd"), "0\n/etc\n")
	s.expect(125, "there is no command", "", "run", "--command")
	s.expect(125, "both -c and --command", "", "run", "-c", "1", "--command", "--", "ls")
	s.expect(125, "use one of user, root", "", "run", "-c", "", "--user", "admin")
}

func runStopsItsJob(s shell) {
	const chatter = "import time\nwhile True: print('more', flush=True); time.sleep(0.05)"
	interrupted, _ := s.start(chatter)
	_ = interrupted.Process.Signal(os.Interrupt)
	if err := interrupted.Wait(); interrupted.ProcessState.ExitCode() != 130 {
		s.Errorf("after Ctrl-C: %v", err)
	}
	unread, stdout := s.start(chatter)
	stdout.Close()
	if err := unread.Wait(); unread.ProcessState.ExitCode() != 141 {
		s.Errorf("after its pipe closed: %v", err)
	}
}

func statusShowsTheWorker(s shell) {
	if table := s.expect(0, "", "", "status"); !strings.Contains(table, "BACKLOG") || !strings.Contains(table, "namespaces") {
		s.Errorf("got %s", table)
	}
	watch := s.command("status", "--watch", "--json", "--interval", "10ms")
	stdout, _ := watch.StdoutPipe()
	if err := watch.Start(); err != nil {
		s.Fatal(err)
	}
	views := json.NewDecoder(stdout)
	for range 2 {
		var fleet schema.Fleet
		if err := views.Decode(&fleet); err != nil || len(fleet.Workers) != 1 {
			s.Errorf("watched %+v, %v", fleet, err)
		}
	}
	_ = watch.Process.Signal(os.Interrupt)
	if err := watch.Wait(); err != nil {
		s.Error(err)
	}
}

func runCompiles(s shell) {
	s.write("Sum.C", "\ufeff#include <stdio.h>\r\nint main(int n, char **v) { puts(v[1]); return 3; }\r\n")
	s.same(s.expect(3, "", "", "run", "Sum.C", "--", "a b"), "a b\n")
	s.same(s.expect(126, "oops", "", "run", "-l", "c", "-c", "int main() { oops; }"), "")
	s.expect(126, "--compile-timeout", "", "run", "Sum.C", "--compile-timeout", "1ms")
	s.expect(125, "did you mean cpp", "", "run", "-l", "c++", "-c", "")
	s.expect(125, "not in the image", "", "run", "-l", "cobol", "-c", "")
}
