package microvm

import (
	"context"
	"errors"
	"os/exec"
	"strings"
	"testing"
	"time"
)

func startShell(t *testing.T, script string) *process {
	p, err := start(exec.Command("sh", "-c", script), nil)
	must(t, err)
	t.Cleanup(func() { _ = p.close() })
	return p
}

func TestClosingTheLifelineKills(t *testing.T) {
	p := startShell(t, "exec sleep 60")
	must(t, p.lifeline.Close())
	<-p.exited
	if got := p.cmd.ProcessState.String(); got != "signal: killed" {
		t.Errorf("it ended with %s", got)
	}
}

func TestFailureQuotesTheConsole(t *testing.T) {
	p := startShell(t, "echo no such device >&2; exit 3")
	err := p.within(t.Context(), func() error { return p.await("ready") })
	if err == nil || !strings.Contains(err.Error(), `exit status 3; console: "no such device"`) {
		t.Errorf("got %v", err)
	}
}

func TestDeadlineEndsASilentVMM(t *testing.T) {
	p := startShell(t, "exec sleep 60")
	late := errors.New("too late")
	ctx, cancel := context.WithTimeoutCause(t.Context(), time.Millisecond, late)
	defer cancel()
	if err := p.within(ctx, func() error { return p.await("ready") }); !errors.Is(err, late) {
		t.Errorf("got %v", err)
	}
}

func TestConsoleFloodIsCutOff(t *testing.T) {
	p := startShell(t, "exec head -c 9000000 /dev/zero")
	<-p.exited
	if p.cmd.ProcessState.Success() || len(p.console.text) > consoleBytes {
		t.Errorf("it ended with %v, and %d bytes were kept", p.cmd.ProcessState, len(p.console.text))
	}
}
