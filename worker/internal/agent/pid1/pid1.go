// Package pid1 makes the agent process 1 of its sandbox. There it starts any
// program by itself, reaps it, and reads its wait status at first hand.
//
// The programs' root has no power over the agent, or over any of the sandbox's
// namespaces. Users says how.
package pid1

import (
	"errors"
	"fmt"
	"io"
	"os"
	"runtime"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/sandfleet/sandfleet/worker/internal/agent"
	pb "github.com/sandfleet/sandfleet/worker/internal/agentproto"
)

// Config is what a driver tells the agent.
type Config struct {
	agent.Config
	Users Users
	// Cgroup holds the descriptors by which a program joins the cgroup that meters
	// it. The agent stays outside that.
	Cgroup []int
	// Template, unless it is 0, is the descriptor of a channel to a fork of a
	// shared template, which waits to move in.
	Template int
	// Sample has the agent meter its programs, with the other two as in meter.Sampler.
	Sample, FilesInMemory, OwnKernel bool
	// GVisor is set under a kernel that ignores setuid bits, and on which no process
	// can join a user namespace. Each program then gets one of its own.
	GVisor bool
	// Filtered is set if the runtime has already installed the programs' seccomp filter.
	Filtered bool
	// ScratchMB, unless it is 0, has the agent mount the scratch folders itself, with that one quota.
	ScratchMB int64
	// Route, if set, sees each new connection first, and returns nil for one that is not the agent's.
	Route func(io.ReadWriteCloser) io.ReadWriteCloser `json:"-"`
}

// MostFiles is every process's limit on open files.
const MostFiles = 4096

// spareThreads are started ahead where the agent shares the limit on processes,
// since Go crashes if it cannot make one and a program may have used them all up.
const spareThreads = 10

// Serve speaks on standard input and output until the worker hangs up or dies.
func Serve(config Config) error {
	syscall.Umask(0o022)
	runtime.GOMAXPROCS(1)
	boundMemory(mostMemoryBytes, func() {
		fmt.Fprintln(os.Stderr, "the agent has passed its own limit on memory")
		os.Exit(1)
	})
	_ = syscall.Setrlimit(unix.RLIMIT_CORE, &syscall.Rlimit{})
	_ = syscall.Setrlimit(unix.RLIMIT_NOFILE, &syscall.Rlimit{Cur: MostFiles, Max: MostFiles}) // or the host's lower one holds
	if config.Users == SameUser {
		startThreads()
	}
	if err := shield(config.Users); err != nil {
		return fmt.Errorf("shield the agent from programs: %w", err)
	}

	if config.ScratchMB > 0 {
		if err := mountScratch(config.ScratchMB); err != nil {
			return fmt.Errorf("mount the scratch folders: %w", err)
		}
	}
	w, err := newWall(config)
	if err != nil {
		return err
	}
	if err := unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0); err != nil {
		return fmt.Errorf("hide the agent from programs: %w", err)
	}
	var served agent.Wall = w
	if w.sampler != nil {
		served = sampled{w, w.sampler}
	}
	pb.Rehearse()
	return accept(agent.New(served, config.Config), config.Route)
}

func accept(a *agent.Agent, route func(io.ReadWriteCloser) io.ReadWriteCloser) error {
	// Blocking files would each tie up a thread.
	if err := errors.Join(unix.SetNonblock(0, true), unix.SetNonblock(1, true)); err != nil {
		return err
	}
	line := pb.ListenLine(pb.Pipes{In: os.NewFile(0, "stdin"), Out: os.NewFile(1, "stdout")})
	for {
		stream, err := line.AcceptStream()
		if err != nil {
			return nil
		}
		go func() {
			conn := pb.Connection(stream)
			if route != nil {
				conn = route(conn)
			}
			if conn != nil {
				a.Serve(conn)
			}
		}()
	}
}

func startThreads() {
	var pinned sync.WaitGroup
	pinned.Add(spareThreads)
	for range spareThreads {
		go func() {
			runtime.LockOSThread()
			defer runtime.UnlockOSThread()
			pinned.Done()
			pinned.Wait()
		}()
	}
	pinned.Wait()
}
