package main

import (
	"bufio"
	"io"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/creack/pty"

	"github.com/sandfleet/sandfleet/e2e/fleettest"
)

func (s shell) ok(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

func TestWorkingInsideASession(t *testing.T) {
	fleet := fleettest.Dev(t)
	id := strings.TrimSpace(shell{t, fleet.URL, t.TempDir()}.expect(0, "", "", "session", "create"))
	for name, test := range map[string]func(shell, string){"Copy": sessionCopies, "Shell": sessionHasAShell, "Forward": sessionForwards} {
		t.Run(name, func(t *testing.T) { test(shell{t, fleet.URL, t.TempDir()}, id) })
	}
}

func sessionCopies(s shell, id string) {
	s.ok(os.MkdirAll(filepath.Join(s.dir, "src", "empty"), 0o755))
	s.write("src/.a $(b)", "text")
	s.ok(os.WriteFile(filepath.Join(s.dir, "src", "run"), []byte("#!/bin/sh\necho ran"), 0o755))
	s.ok(os.Symlink("run", filepath.Join(s.dir, "src", "link")))
	s.expect(0, "", "", "session", "cp", "src", id+":")
	s.expect(0, "", "", "session", "cp", "src/run", id+":/tmp/other")
	s.same(s.expect(0, "", "", "session", "shell", id, "--", "sh", "-c", "src/link; /tmp/other; ls -A src"), "ran\nran\n.a $(b)\nempty\nlink\nrun\n")

	s.expect(0, "", "", "session", "cp", id+":src", "back")
	s.expect(0, "", "", "session", "cp", id+":/tmp/other", "back/empty")
	s.same(s.read("back/.a $(b)"), "text")
	target, _ := os.Readlink(filepath.Join(s.dir, "back", "link"))
	info, err := os.Stat(filepath.Join(s.dir, "back", "empty", "other"))
	s.ok(err)
	s.same(target+info.Mode().String()[:4], "run-rwx")

	// A link from one copy must not lead the next one out of its folder.
	s.expect(0, "", "", "session", "shell", id, "--", "sh", "-c", "mkdir trap; ln -s .. trap/up")
	s.expect(0, "", "", "session", "cp", id+":trap", ".")
	s.expect(0, "", "", "session", "shell", id, "--", "sh", "-c", "rm trap/up; mkdir trap/up; echo x >trap/up/planted")
	s.expect(1, "escapes", "", "session", "cp", id+":trap", ".")
	s.expect(1, "no such file", "", "session", "cp", id+":absent", ".")
	s.expect(1, "ID:PATH", "", "session", "cp", "src", "back")
}

func sessionHasAShell(s shell, id string) {
	s.same(s.expect(3, "oops", "echo piped; echo oops >&2; exit 3", "session", "shell", id), "piped\n")
	cmd := s.command("session", "shell", id)
	terminal, err := pty.StartWithSize(cmd, &pty.Winsize{Rows: 11, Cols: 99})
	s.ok(err)
	defer terminal.Close()
	screen := bufio.NewScanner(terminal)
	expect := func(typed, want string) {
		_, _ = terminal.WriteString(typed + "\r")
		for screen.Scan() {
			if strings.Contains(screen.Text(), want) {
				return
			}
		}
		s.Fatalf("the terminal never showed %q", want)
	}
	// The resize comes while a command runs, since readline can undo one as it prepares a prompt.
	expect(`sh -c 'stty size; until stty size | grep 77; do sleep 0.05; done; exec sleep 999'`, "11 99")
	s.ok(pty.Setsize(terminal, &pty.Winsize{Rows: 22, Cols: 77}))
	expect("", "22 77")
	expect("\x03", "")
	_, _ = terminal.WriteString("exit 4\r")
	go io.Copy(io.Discard, terminal) //nolint:errcheck // it ends with the command
	_ = cmd.Wait()
	s.same(cmd.ProcessState.String(), "exit status 4")
}

func sessionForwards(s shell, id string) {
	s.expect(0, "", "", "session", "run", id, "-c", `import socket; server = socket.create_server(("127.0.0.1", 7000))`)
	s.shows(s.expect(0, "", "", "session", "port", id, "7000"), "http://7000-"+id+".localhost:", "sandfleet_token=")
	cmd := s.command("session", "forward", id, "0:7000")
	stdout, _ := cmd.StdoutPipe()
	s.ok(cmd.Start())
	address, _ := bufio.NewReader(stdout).ReadString('\n')
	conn, err := net.Dial("tcp", strings.TrimSpace(address))
	s.ok(err)
	defer conn.Close()
	_, _ = io.WriteString(conn, "plain")
	s.ok(conn.(*net.TCPConn).CloseWrite())
	s.expect(0, "", "", "session", "run", id, "-c", `with server.accept()[0] as peer: peer.sendall(peer.makefile("rb").read().upper())`)
	answer, err := io.ReadAll(conn)
	s.ok(err)
	s.same(string(answer), "PLAIN")
	s.ok(cmd.Process.Signal(os.Interrupt))
	s.ok(cmd.Wait())
	s.expect(1, "1 to 65535", "", "session", "forward", id, "70000")
}
