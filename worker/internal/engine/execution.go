package engine

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	memory "github.com/sandfleet/sandfleet/internal/budget"
	"github.com/sandfleet/sandfleet/internal/bulk"
	"github.com/sandfleet/sandfleet/internal/language"
	"github.com/sandfleet/sandfleet/schema"
	"github.com/sandfleet/sandfleet/worker/internal/agentclient"
	pb "github.com/sandfleet/sandfleet/worker/internal/agentproto"
)

// unresponsive is how long an agent has for any step of its own. It is generous,
// since neither load nor an emulated CPU may change a verdict.
const unresponsive = 2 * time.Minute

// execution is one run of a script, a case or a cell.
type execution struct {
	box     *box
	request schema.Request
	limits  schema.Limits
	emit    func(schema.Event)
	budget  *budget
	// index is that of the case, in a batch.
	index *int
	// part begins the name of each part of the outcome in the result's omitted list.
	part string
	// stdout, if set, gets all of it, however little the outcome keeps.
	stdout io.Writer
	// number, if set, gets the number that an interpreter gives the cell.
	number *int
	// keep is how many of the first files the agent is to put back after each reset.
	keep int
	// waited, if set, has the time that it was kept waiting for a processor added to it.
	waited *time.Duration

	// The rest comes from the definition of a language.
	compiled    bool
	stackBytes  int64
	outOfMemory *language.Ending
	// report is the file in which a test suite leaves its outcomes.
	report string
}

func (x execution) program(mode pb.Program_Mode) *pb.Program {
	req := x.request
	program := &pb.Program{
		Mode: mode, Args: slices.Concat(req.Command, req.Args), Env: merge(x.box.env, req.Env), Root: req.User == schema.Root,
		Dir: req.Cwd, Cold: isFalse(req.Warm), Context: req.Context, Processes: x.limits.Processes, Batch: x.index != nil,
		StackBytes: x.stackBytes, DeadlineNanos: int64(timeoutOf(x.limits) + backstop),
	}
	if len(req.Command) == 0 {
		program.Language = string(cmp.Or(req.Language, schema.Python))
		program.Cold = program.Cold || mode == pb.Program_SCRIPT && boundsMemory(req)
	}
	return program
}

// code mends a bash program that was saved on Windows. Python reads a byte
// order mark and either line end; bash takes both for parts of words.
func (x execution) code() string {
	if x.request.Language != schema.Bash {
		return x.request.Code
	}
	return asSavedOnLinux(x.request.Code)
}

// run supplies the files, runs the program under watch, and collects what it made.
func (x execution) run(ctx context.Context, program *pb.Program) (schema.Outcome, *pb.Exit, error) {
	outcome, exit, err := x.judge(ctx, program)
	if failed := x.box.failure(); failed != nil {
		return schema.Outcome{}, exit, failed
	}
	if errors.Is(err, memory.ErrNoRoom) && !errors.Is(err, ErrHeldUp) {
		err = fmt.Errorf("%w: %w", ErrHeldUp, err)
	}
	return outcome, exit, err
}

func (x execution) judge(ctx context.Context, program *pb.Program) (schema.Outcome, *pb.Exit, error) {
	// Once it may have started, the program is stopped and heard out, never abandoned.
	hearing, hangUp := context.WithCancel(context.WithoutCancel(ctx))
	defer hangUp()
	w := &watch{box: x.box, limits: x.limits, deadline: time.AfterFunc(unresponsive, hangUp)}
	defer w.deadline.Stop()

	var err error
	if w.before, err = x.box.countBefore(hearing); err != nil {
		return schema.Outcome{}, nil, fmt.Errorf("read the counters: %w", err)
	}
	output := newRecorder(hearing, x)
	defer output.close()
	exit, err := x.attend(ctx, hearing, program, w, output)
	stoppedFor, unmetered := w.end()
	if x.waited != nil {
		*x.waited += w.clock.wait.Total()
	}
	reading, cancel := context.WithTimeout(context.WithoutCancel(ctx), unresponsive)
	defer cancel()
	after, countErr := x.box.meter.Count(reading)
	outOfMemory := countErr == nil && after.OOMKills > w.before.OOMKills
	if unmetered != nil && (err == nil || !outOfMemory) {
		return schema.Outcome{}, exit, fmt.Errorf("read the counters: %w", unmetered)
	}
	// Memory may run out for the agent too, and an agent that ignores a stop has still passed its limit.
	if err != nil && !outOfMemory && stoppedFor == "" {
		return schema.Outcome{}, exit, err
	}
	if err != nil {
		exit = &pb.Exit{Signal: int32(syscall.SIGKILL), Stopped: true, StateLost: true, WallNanos: int64(time.Since(w.began))}
	} else if countErr != nil {
		return schema.Outcome{}, exit, fmt.Errorf("read the counters: %w", countErr)
	}

	cpu := time.Duration(max(after.CPUNanos-w.before.CPUNanos, 0))
	outcome, unkept := output.outcome()
	if unkept != nil {
		return outcome, exit, fmt.Errorf("%w: %w", ErrHeldUp, unkept)
	}
	reading, cancel = context.WithTimeout(context.WithoutCancel(ctx), unresponsive) // That may have taken long.
	defer cancel()
	outcome.Usage = schema.Usage{WallMS: milliseconds(time.Duration(exit.WallNanos)), CPUMS: milliseconds(cpu), PeakMemoryBytes: after.PeakBytes}
	stoppedFor, heldUp := w.settle(stoppedFor, exit, cpu, x.needsWorker(output))
	if heldUp == nil && output.heldUp > timeoutOf(x.limits)/20 && exit.Stopped && stoppedFor == schema.StatusTimeout {
		heldUp = fmt.Errorf("%w: its worker had no memory for its outputs", ErrHeldUp)
	}
	if heldUp != nil && !outOfMemory {
		return outcome, exit, heldUp
	}
	outcome.Status = verdict(exit, stoppedFor, outOfMemory, w.overCPU(cpu))
	if exit.Signal != 0 {
		outcome.Signal = signalName(syscall.Signal(exit.Signal))
	} else if !exit.Stopped {
		outcome.ExitCode = new(int(exit.Code))
	}
	if outcome.Status == schema.StatusError && x.outOfMemory.Matches(outcome, output.lastWords.bytes()) {
		outcome.Status = schema.StatusMemoryLimit
	}
	if err == nil && x.report != "" {
		if err := x.readReport(reading, &outcome); err != nil && !outOfMemory {
			return outcome, exit, err
		}
	}
	if err == nil && len(x.request.Collect)+len(x.request.Fetch) > 0 {
		if outcome.Files, err = x.collect(reading); err != nil && !outOfMemory {
			return outcome, exit, fmt.Errorf("collect files: %w", err)
		}
	}
	return outcome, exit, nil
}

// attend starts the program and waits for its end.
func (x execution) attend(ctx, hearing context.Context, program *pb.Program, w *watch, output agentclient.Sink) (*pb.Exit, error) {
	w.began = time.Now()
	for i, file := range x.request.Files {
		files := x.box.agent.Files(x.request.User)
		if w.deadline.Reset(unresponsive); i < x.keep {
			files = files.Kept()
		}
		if err := supply(hearing, files, file); err != nil {
			return nil, err
		}
	}
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	stdin := x.request.StdinBytes
	if x.request.Stdin != "" {
		stdin = bulk.Bytes(x.request.Stdin)
	}
	process, err := x.box.agent.Start(hearing, program, x.code(), stdin)
	if err != nil {
		return nil, err
	}
	w.start(ctx, hearing, process)
	return process.Wait(hearing, output)
}

func supply(ctx context.Context, files agentclient.Files, file schema.InputFile) (err error) {
	var content io.Reader = bytes.NewReader(file.Bytes)
	if file.Text != "" {
		content = strings.NewReader(file.Text)
	}
	if mode, set := file.Perm(); set {
		_, err = files.WriteMode(ctx, file.Path, mode, content)
	} else {
		_, err = files.Write(ctx, file.Path, content)
	}
	return err
}

// verdict rests on the wait status and the kernel's counters, never on what the program said.
func verdict(exit *pb.Exit, stoppedFor schema.Status, outOfMemory, overCPU bool) schema.Status {
	switch {
	case exit.Stopped && stoppedFor == schema.StatusCanceled:
		return schema.StatusCanceled
	case outOfMemory:
		return schema.StatusMemoryLimit
	case exit.Stopped && stoppedFor != "":
		return stoppedFor
	case overCPU:
		return schema.StatusCPULimit
	case exit.Code == 0 && exit.Signal == 0:
		return schema.StatusOK
	}
	return schema.StatusError
}

func signalName(signal syscall.Signal) string {
	if name := unix.SignalName(signal); name != "" {
		return name
	}
	return fmt.Sprintf("SIG%d", signal)
}
