//go:build deploy && linux

package test

import (
	"crypto/rand"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"
)

// host is a folder that stands for one machine. Its files are as rendered, but
// for that folder's name before their absolute paths.
type host struct {
	t    *testing.T
	root string
	env  []string
	// firstBoot is the command that cloud-init runs.
	firstBoot []string
}

var ownPath = regexp.MustCompile(`(?m)(^|[^.\w])(/(?:etc|run|var/lib|usr/lib)/sandfleet|/usr/bin/)`)

func newHost(t *testing.T, root string, env ...string) *host {
	h := &host{t: t, root: root}
	h.env = append(env, "HOME="+root, "PATH="+h.path("usr/bin")+":/usr/bin:/bin")
	// What would change this machine, or reach a cloud, only records its arguments.
	for _, program := range []string{"systemctl", "aws"} {
		h.write("usr/bin/"+program, "#!/bin/sh\necho "+program+" \"$@\" >>"+h.path("calls")+"\n"+
			`case "$*" in *MainPID*) echo 42 ;; *StatusText*) cat `+h.path("status")+" ;; esac\n")
	}
	h.write("status", "")
	h.write("calls", "")
	check(t, os.MkdirAll(h.path("run/sandfleet-host"), 0o750))
	return h
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func (h *host) path(name string) string { return filepath.Join(h.root, name) }

func (h *host) moved(rendered string) string {
	return ownPath.ReplaceAllString(rendered, "${1}"+h.root+"${2}")
}

func (h *host) place(name, rendered string, mode os.FileMode) {
	h.write(name, h.moved(rendered))
	check(h.t, os.Chmod(h.path(name), mode))
}

func (h *host) write(name, text string) {
	check(h.t, os.MkdirAll(filepath.Dir(h.path(name)), 0o755))
	check(h.t, os.WriteFile(h.path(name), []byte(text), 0o755))
}

func (h *host) read(name string) string {
	text, err := os.ReadFile(h.path(name))
	check(h.t, err)
	return string(text)
}

// try runs one of the rendered scripts.
func (h *host) try(script string, env ...string) (string, error) {
	cmd := exec.CommandContext(h.t.Context(), h.path("usr/lib/sandfleet/"+script))
	cmd.Env = append(env, h.env...)
	out, err := cmd.CombinedOutput()
	return string(out), err
}

func (h *host) run(script string, env ...string) {
	h.t.Helper()
	if out, err := h.try(script, env...); err != nil {
		h.t.Fatalf("%s on %s: %v\n%s", script, filepath.Base(h.root), err, out)
	}
}

// start runs a service's ExecStart with its EnvironmentFiles, as systemd would.
func (h *host) start(service string) *os.Process {
	unit := "etc/systemd/system/" + service + ".service"
	env, argv := h.env, []string(nil)
	for line := range strings.Lines(h.read(unit) + h.read(unit+".d/fleet.conf")) {
		switch key, value, _ := strings.Cut(strings.TrimSpace(line), "="); key {
		case "EnvironmentFile":
			env = append(strings.Split(strings.TrimSpace(h.read(strings.TrimPrefix(value, h.root))), "\n"), env...)
		case "NotifyAccess":
			env = append([]string{"NOTIFY_SOCKET=" + h.listenForStatus()}, env...)
		case "ExecStart":
			argv = []string{"sh", "-c", "exec " + value}
		}
	}
	log, err := os.Create(h.path("log"))
	check(h.t, err)
	defer log.Close()
	cmd := exec.Command(argv[0], argv[1:]...)
	cmd.Env, cmd.Stdout, cmd.Stderr = env, log, log
	check(h.t, cmd.Start())
	h.t.Cleanup(func() {
		_ = cmd.Process.Signal(syscall.SIGTERM)
		defer time.AfterFunc(time.Minute, func() { _ = cmd.Process.Kill() }).Stop()
		_ = cmd.Wait()
		if h.t.Failed() {
			h.t.Logf("%s:\n%s", filepath.Base(h.root), h.read("log"))
		}
	})
	return cmd.Process
}

// listenForStatus keeps the first status that a service gives, for systemctl to show.
func (h *host) listenForStatus() (address string) {
	socket, err := net.ListenPacket("unixgram", "@sandfleet-test-"+rand.Text())
	check(h.t, err)
	h.t.Cleanup(func() { socket.Close() })
	go func() {
		message := make([]byte, 1024)
		if n, _, err := socket.ReadFrom(message); err == nil {
			_, status, _ := strings.Cut(string(message[:n]), "STATUS=")
			_ = os.WriteFile(h.path("status"), []byte(status+"\n"), 0o644) // the test would wait for it in vain
		}
	}()
	return socket.LocalAddr().String()
}

func (h *host) verifyUnits() {
	units, err := filepath.Glob(h.path("etc/systemd/system/*.*[er]"))
	check(h.t, err)
	out, err := exec.Command("systemd-analyze", append([]string{"verify", "--man=no"}, units...)...).CombinedOutput()
	// An unknown setting is only a warning, which names its file.
	if len(units) < 3 || err != nil || strings.Contains(string(out), h.root) {
		h.t.Errorf("systemd-analyze verify %v: %v\n%s", units, err, out)
	}
}

func command(t *testing.T, argv ...string) string {
	t.Helper()
	var stderr strings.Builder
	cmd := exec.Command(argv[0], argv[1:]...)
	cmd.Env, cmd.Stderr = append(os.Environ(), "CHECKPOINT_DISABLE=1"), &stderr
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("%v: %v\n%s%s", argv, err, out, &stderr)
	}
	return string(out)
}
