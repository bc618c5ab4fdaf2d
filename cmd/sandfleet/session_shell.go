package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/sandfleet/sandfleet/client"
	"github.com/sandfleet/sandfleet/cmd/sandfleet/internal/runcmd"
	"github.com/sandfleet/sandfleet/schema"
)

var loginShell = []string{"/bin/sh", "-c", `exec "$(command -v bash || echo sh)" -l`}

func sessionShellCommand() *cobra.Command {
	var req schema.CommandRequest
	var pid int
	idAndCommand := func(cmd *cobra.Command, args []string) error {
		if len(args) > 1 && pid != 0 {
			return errors.New("--attach joins a command that runs already; name no other")
		}
		return oneArg("session", "ID")(cmd, args[:min(len(args), 1)])
	}
	cmd := fleetCommand("shell ID [-- COMMAND...]", "Open a terminal in a session, and exit with its code", idAndCommand, func(f fleetCall, args []string) (err error) {
		s := f.Session(args[0])
		if req.Command = args[1:]; len(req.Command) == 0 {
			req.Command = loginShell
		}
		if pid != 0 {
			return attend(f, s.Command(pid), false)
		}
		if req.OpenStdin, req.Terminal = true, localTerminal(); req.Terminal != nil && os.Getenv("TERM") == "dumb" {
			req.Env = map[string]string{"TERM": "dumb"}
		}
		started, err := s.Start(f.ctx, req)
		if err != nil {
			return err
		}
		return attend(f, started, true)
	})
	cmd.Long = `Open a terminal in a session, and exit with its code. If standard input or output is
not a terminal, the command gets plain pipes. A paused session resumes first.`
	cmd.Flags().StringVarP((*string)(&req.User), "user", "u", "", "user or root (default user)")
	cmd.Flags().StringVar(&req.Cwd, "cwd", "", "`folder` to start in")
	cmd.Flags().IntVar(&pid, "attach", 0, "join the command with this `PID`, and replay its output")
	_ = cmd.Flags().MarkHidden("json")
	return cmd
}

// localTerminal returns nil unless both input and output are one.
func localTerminal() *schema.TerminalSize {
	cols, rows, err := term.GetSize(int(os.Stdout.Fd()))
	if err != nil || !term.IsTerminal(int(os.Stdin.Fd())) {
		return nil
	}
	return &schema.TerminalSize{Rows: cmp.Or(rows, 24), Cols: cmp.Or(cols, 80)}
}

// attend joins this process's streams to a command. If this process is told to end, it hangs up on a command of its own.
func attend(f fleetCall, command *client.Command, own bool) error {
	ctx, stop := signal.NotifyContext(f.ctx, syscall.SIGHUP)
	defer stop()
	if localTerminal() != nil {
		before, err := term.MakeRaw(int(os.Stdin.Fd()))
		if err != nil {
			return err
		}
		defer term.Restore(int(os.Stdin.Fd()), before) //nolint:errcheck // the terminal may have gone
		go followSize(ctx, command)
	}
	go passInput(ctx, command, own)
	exit, err := command.Follow(ctx, func(part schema.CommandOutput) {
		if part.Missed {
			_, _ = io.WriteString(os.Stderr, "sandfleet: some output is missing here, since nobody read it in time\r\n")
		}
		for _, event := range part.Events {
			to := map[schema.EventType]*os.File{schema.EventStdout: os.Stdout, schema.EventStderr: os.Stderr}[event.Type]
			if event.Bytes != nil {
				event.Text = string(event.Bytes)
			}
			_, _ = to.WriteString(event.Text) // A closed pipe ends this process.
		}
	})
	switch {
	case ctx.Err() != nil:
		if own {
			ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 5*time.Second)
			defer cancel()
			_ = command.Signal(ctx, "SIGHUP") // It may have ended.
		}
		return exitCode(runcmd.ExitInterrupted)
	case err != nil:
		return fmt.Errorf("%w; if the command still runs, join it with --attach %d", err, command.PID)
	case exit.ExitCode != nil:
		return exitCode(*exit.ExitCode)
	}
	return exitCode(128 + schema.SignalNumber(exit.Signal))
}

func passInput(ctx context.Context, command *client.Command, mayClose bool) {
	for buffer := make([]byte, 256<<10); ; {
		n, ended := os.Stdin.Read(buffer)
		if command.Input(ctx, schema.Input{Bytes: buffer[:n], Close: ended != nil && mayClose}) != nil || ended != nil {
			return
		}
	}
}

func followSize(ctx context.Context, command *client.Command) {
	resized := make(chan os.Signal, 1)
	signal.Notify(resized, syscall.SIGWINCH)
	defer signal.Stop(resized)
	for ctx.Err() == nil {
		if size := localTerminal(); size != nil {
			_ = command.Resize(ctx, *size) // It may have no terminal.
		}
		select {
		case <-resized:
		case <-ctx.Done():
		}
	}
}
