package namespaces

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"strconv"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sandfleet/sandfleet/worker/internal/agent"
	"github.com/sandfleet/sandfleet/worker/internal/agent/pid1"
	pb "github.com/sandfleet/sandfleet/worker/internal/agentproto"
	"github.com/sandfleet/sandfleet/worker/internal/disk"
	"github.com/sandfleet/sandfleet/worker/internal/forkserver"
	"github.com/sandfleet/sandfleet/worker/internal/sandbox"
	"github.com/sandfleet/sandfleet/worker/internal/selfexe"
	"github.com/sandfleet/sandfleet/worker/internal/syscalls"
	"github.com/sandfleet/sandfleet/worker/internal/thread"
)

// fullPlan is what the worker tells the processes that become a Full sandbox.
type fullPlan struct {
	Image  sandbox.Image
	Volume disk.Volume
	Agent  pid1.Config
	// Inherited is how many descriptors the agent is to keep, counted from 0.
	Inherited int
}

// start starts the agent, and offers it a fork of the shared template.
func (f *Full) start(ctx context.Context) error {
	// These become the agent's descriptors, in order.
	var theirs []*os.File
	defer func() { closeFiles(theirs...) }()
	shared, err := f.sharedTemplate()
	if err != nil {
		return err
	}
	var template *forkserver.Channel
	if shared != nil {
		if template, err = shared.template(ctx, f.spec.Template); err != nil {
			return fmt.Errorf("load the %s template: %w", f.spec.Template, err)
		}
	}
	ours, theirs, err := streams()
	if err != nil {
		return err
	}
	plan := f.plan()
	var offer []*os.File // for the template: its channel to the agent, and the cgroup's entrances
	if template != nil {
		var agents, templates *os.File
		if agents, templates, err = forkserver.Pair(); err == nil {
			defer templates.Close()
			plan.Agent.Template, theirs, offer = len(theirs), append(theirs, agents), append(offer, templates)
		}
	}
	if f.group != nil && err == nil {
		var entrances []int
		entrances, err = f.group.Entrances()
		for _, fd := range entrances {
			file := os.NewFile(uintptr(fd), "cgroup")
			plan.Agent.Cgroup, theirs, offer = append(plan.Agent.Cgroup, len(theirs)), append(theirs, file), append(offer, file)
		}
	}
	if plan.Inherited = len(theirs); err == nil {
		f.agent, err = f.launch(plan, shared, theirs)
	}
	if err != nil {
		defer closeFiles(ours[:]...)
		closeFiles(theirs...)
		return fmt.Errorf("%w: %s", err, sandbox.LastWords(ours[2]))
	}
	f.reaped = reap(f.agent)
	f.Line, f.stderr = sandbox.NewLine(pb.Pipes{In: ours[1], Out: ours[0]}), ours[2]
	if template != nil {
		f.offerTemplate(template, offer)
	}
	return nil
}

func (f *Full) plan() fullPlan {
	h, spec := f.host, f.spec
	plan := fullPlan{
		Image: *spec.Image,
		Volume: disk.Volume{
			Dir: workbench + "/volume", SizeMB: spec.Size.DiskMB, Writable: spec.Disk, Sudo: spec.Root,
			FirstID: f.ids.ID, Unshifted: !h.privileged,
		},
		Agent: pid1.Config{
			Config: agent.Config{Runtime: spec.Image.Runtime, Disk: spec.Disk, AllowRoot: spec.Root},
			Users:  pid1.OneID, Sample: f.group == nil,
		},
	}
	if h.privileged {
		plan.Agent.Users = pid1.ManyIDs
	}
	if f.loop != nil {
		plan.Volume.Device = f.loop.Name()
	} else if spec.Disk {
		plan.Volume.Device = h.Device
	}
	plan.Agent.FilesInMemory = plan.Volume.Device == ""
	return plan
}

// offerTemplate does not wait. An agent that hears nothing from it starts its own.
func (f *Full) offerTemplate(template *forkserver.Channel, files []*os.File) {
	fds := []int{f.agent}
	for _, file := range files {
		fds = append(fds, int(file.Fd()))
	}
	var capabilities uint64
	if f.spec.Root {
		capabilities = syscalls.RootCapabilities
	}
	_ = template.Send("reside "+strconv.FormatUint(capabilities, 10), fds, func(forkserver.Answer) {})
}

// streams makes the pipes of the agent's standard input, output and error.
func streams() (ours [3]*os.File, theirs []*os.File, err error) {
	for i := range ours {
		read, write, err := os.Pipe()
		if err != nil {
			closeFiles(ours[:]...)
			return ours, theirs, err
		}
		if i == 0 {
			read, write = write, read
		}
		ours[i], theirs = read, append(theirs, write)
	}
	return ours, theirs, nil
}

func closeFiles(files ...*os.File) {
	for _, file := range files {
		_ = file.Close()
	}
}

// launch returns a pidfd of the agent, which is this process's child.
func (f *Full) launch(plan fullPlan, shared *server, files []*os.File) (int, error) {
	encoded, err := json.Marshal(plan)
	if err != nil {
		return 0, err
	}
	if !f.host.privileged {
		fds := make([]uintptr, len(files))
		for i, file := range files {
			fds[i] = file.Fd()
		}
		return startAgent(string(encoded), fds, 0, oneID(0))
	}
	ours, theirs, err := forkserver.Pair()
	if err != nil {
		return 0, err
	}
	defer closeFiles(ours, theirs)
	argv := selfexe.Again()
	cmd := exec.Command(argv[0], argv[1:]...)
	cmd.Env = roleEnv(mountRole, string(encoded))
	cmd.Stdin, cmd.Stdout, cmd.Stderr, cmd.ExtraFiles = files[0], files[1], files[2], append(files[3:len(files):len(files)], theirs)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Cloneflags: unix.CLONE_NEWNS}
	err = thread.Run(func() error {
		// A template can enter only a pid namespace that lies beneath its own.
		if shared != nil {
			if err := unix.Setns(int(shared.pids.Fd()), unix.CLONE_NEWPID); err != nil {
				return os.NewSyscallError("setns", err)
			}
		}
		return cmd.Start()
	})
	if err == nil {
		err = cmd.Wait()
	}
	if err != nil {
		return 0, err
	}
	_ = theirs.Close()
	conn, err := net.FileConn(ours)
	if err != nil {
		return 0, err
	}
	defer conn.Close()
	_ = conn.SetDeadline(time.Now().Add(dying))
	_, fds, err := forkserver.ReceiveFDs(conn.(*net.UnixConn), make([]byte, 1))
	if len(fds) != 1 {
		return 0, errors.Join(errors.New("the worker has too many open files"), err)
	}
	return fds[0], nil
}
