package engine

import (
	"context"
	"encoding/hex"
	"fmt"
	"maps"
	"strconv"
	"strings"
	"time"

	"github.com/sandfleet/sandfleet/internal/session"
	"github.com/sandfleet/sandfleet/schema"
	pb "github.com/sandfleet/sandfleet/worker/internal/agentproto"
)

const overtakenNotice = "\n[sandfleet] Output is missing here, because it was not read in time.\n"

// bookmark is how far a command's output has been passed on. The output itself is the agent's.
type bookmark struct {
	next           uint64
	stdout, stderr splitter
}

// String returns the form in which a reader keeps it.
func (b bookmark) String() string {
	return strings.TrimRight(fmt.Sprintf("%d-%x-%x", b.next, b.stdout.held, b.stderr.held), "-")
}

func parseBookmark(text string) (b bookmark, err error) {
	number, held, _ := strings.Cut(text, "-")
	stdout, stderr, _ := strings.Cut(held, "-")
	if b.next, err = parsePlace(number); err != nil {
		return b, err
	}
	var err1, err2 error
	b.stdout.held, err1 = hex.DecodeString(stdout)
	if b.stderr.held, err2 = hex.DecodeString(stderr); err1 != nil || err2 != nil {
		return b, errPlace
	}
	return b, nil
}

var errPlace = &schema.Error{Code: schema.CodeInvalidRequest, Field: "from", Message: "from is not the next of an earlier answer; send that as it came, or leave it out"}

func parsePlace(text string) (uint64, error) {
	number, err := strconv.ParseUint(text, 10, 63)
	if err != nil && text != "" {
		return 0, errPlace
	}
	return number, nil
}

func waitOf(r schema.Reading) time.Duration { return time.Duration(r.WaitMS) * time.Millisecond }

// Output implements session.Commands.
func (s *Session) Output(ctx context.Context, pid int, from schema.Reading) (schema.CommandOutput, error) {
	out := schema.CommandOutput{Events: []schema.Event{}}
	at, err := parseBookmark(from.From)
	if err != nil {
		return out, err
	}
	id, _, err := s.findCommand(ctx, pid)
	if err != nil {
		return out, s.explain(err)
	}
	events, err := s.box.agent.Output(ctx, &pb.Read{Id: id, From: at.next, WaitNanos: int64(waitOf(from))})
	f := &follower{bookmark: at}
	for _, event := range events {
		f.emit = func(e schema.Event) {
			e.Seq = int64(event.Number) + 1
			out.Events = append(out.Events, e)
		}
		out.Missed, f.next = out.Missed || event.Number > f.next, event.Number+1
		switch {
		case event.Exit.GetFault() != "":
			return out, fmt.Errorf("agent: %.1000s", event.Exit.Fault)
		case event.Exit != nil:
			f.flush()
			out.Exit = describeExit(event.Exit)
		case event.Kind == pb.Event_STDOUT:
			f.Stdout(event.Data)
		case event.Kind == pb.Event_STDERR:
			f.Stderr(event.Data)
		}
	}
	out.Next = f.String()
	return out, s.explain(err)
}

// Attach implements session.Commands.
func (s *Session) Attach(ctx context.Context, pid int, emit func(schema.Event)) (session.Exit, error) {
	id, at, err := s.findCommand(ctx, pid)
	if err != nil {
		return session.Exit{}, s.explain(err)
	}
	f := &follower{bookmark: at, emit: emit}
	process := s.box.agent.Process(id)
	process.Next, process.Missed = at.next, func() { f.pass(schema.EventStderr, []byte(overtakenNotice)) }
	exit, err := process.Wait(ctx, f)
	if f.next = process.Next; err == nil {
		f.flush()
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if f.next > s.bookmarks[id].next {
		s.bookmarks[id] = f.bookmark
	}
	return session.Exit{Code: int(exit.GetCode()), Signal: int(exit.GetSignal())}, s.explain(err)
}

// findCommand returns the latest command with a process id, and its bookmark.
func (s *Session) findCommand(ctx context.Context, pid int) (id uint64, at bookmark, err error) {
	commands, err := s.box.agent.Commands(ctx)
	if err != nil {
		return 0, at, err
	}
	known := map[uint64]bool{}
	for _, c := range commands {
		if known[c.Program.Id] = true; int(c.Pid) == pid {
			id = c.Program.Id
		}
	}
	if id == 0 {
		return 0, at, schema.Errorf(schema.CodeNotFound, "no command has process id %d", pid)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	maps.DeleteFunc(s.bookmarks, func(other uint64, _ bookmark) bool { return !known[other] && other < id })
	return id, s.bookmarks[id], nil
}

// follower is the agentclient.Sink of one Attach.
type follower struct {
	bookmark
	emit func(schema.Event)
}

func (f *follower) Stdout(data []byte)         { f.pass(schema.EventStdout, f.stdout.whole(data)) }
func (f *follower) Stderr(data []byte)         { f.pass(schema.EventStderr, f.stderr.whole(data)) }
func (f *follower) Output([]byte, bool)        {}
func (f *follower) Exception(schema.Exception) {}

func (f *follower) pass(stream schema.EventType, data []byte) {
	if len(data) > 0 && f.emit != nil {
		f.emit(textEvent(stream, data, nil))
	}
}

// flush passes on the start of a character whose rest never came.
func (f *follower) flush() {
	f.pass(schema.EventStdout, f.stdout.held)
	f.pass(schema.EventStderr, f.stderr.held)
	f.stdout, f.stderr = splitter{}, splitter{}
}
