package cage

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/sandfleet/sandfleet/schema"
	"github.com/sandfleet/sandfleet/worker/internal/guest"
	"github.com/sandfleet/sandfleet/worker/internal/sandbox"
)

// New makes an empty cage with the default limits. fault is nil outside tests.
func (h *Host) New(ctx context.Context, fault func(step string) error) (*Cage, error) {
	w, err := h.liveWarden()
	if err != nil {
		return nil, err
	}
	c := &Cage{host: h, warden: w, undo: sandbox.Undo{Fault: fault}, diskMB: schema.DefaultLimits().DiskMB}
	// The cgroup comes first so that it goes last, once it is empty.
	if h.cgroups != nil {
		err = c.undo.Step("make the cgroup", func() error { return c.makeCgroup(ctx) }, func() error { return c.group.Remove() })
	}
	if err == nil {
		err = c.undo.Step("make namespaces", func() error { return c.makeNamespaces(ctx) }, c.endNamespaces)
	}
	if err == nil {
		err = c.undo.Step("make the user", c.makeUser, nil)
	}
	if err == nil && h.cgroups == nil {
		c.sampler = &sampler{cage: c}
		c.meter = c.sampler
		err = c.undo.Step("make the sampler", func() error { return nil }, c.sampler.stop)
	}
	if err != nil {
		return nil, errors.Join(err, c.Destroy())
	}
	return c, nil
}

func (c *Cage) makeCgroup(ctx context.Context) (err error) {
	if c.group, err = c.host.cgroups.New(strconv.FormatInt(c.host.made.Add(1), 10)); err != nil {
		return err
	}
	c.meter = c.group
	// Most jobs keep the defaults, and then need no write while they wait.
	if err := c.group.Limit(ctx, schema.DefaultLimits()); err != nil {
		return errors.Join(err, c.group.Remove())
	}
	return nil
}

func (c *Cage) makeNamespaces(ctx context.Context) error {
	// Abandoning this call would leave a process 1 that nobody kills.
	answer := c.warden.channel.Call(context.WithoutCancel(ctx), fmt.Sprintf("sandbox %dm", c.diskMB))
	if answer.Err != nil {
		return answer.Err
	}
	if len(answer.FDs) != 3 {
		guest.CloseAll(answer.FDs)
		return errors.New("the worker has too many open files")
	}
	c.init, c.root, c.disk = answer.FDs[0], answer.FDs[1], answer.FDs[2]
	return nil
}

func (c *Cage) makeUser() error {
	c.uid = userID
	if c.host.privileged {
		pid, err := hostPID(c.init)
		if err != nil {
			return err
		}
		c.uid = firstID + pid
	}
	uid, gid := c.Owner()
	inside := userID
	if c.host.privileged {
		inside = gid
	}
	passwd := fmt.Sprintf("root:x:0:0:root:/root:/usr/sbin/nologin\nuser:x:%d:%d:user:%s:/bin/bash\n", c.uid, inside, guest.Home)
	return cmp.Or(os.WriteFile(c.Root()+"/etc/passwd", []byte(passwd), 0o644), os.Chown(c.Root()+guest.Home, uid, gid))
}

func hostPID(pidfd int) (int, error) {
	info, err := os.ReadFile("/proc/self/fdinfo/" + strconv.Itoa(pidfd))
	if err != nil {
		return 0, err
	}
	_, rest, _ := strings.Cut(string(info), "\nPid:")
	line, _, _ := strings.Cut(rest, "\n")
	if pid, _ := strconv.Atoi(strings.TrimSpace(line)); pid > 0 {
		return pid, nil
	}
	return 0, errors.New("the sandbox's first process has died")
}

// endNamespaces kills process 1, and waits for the kernel to have killed the rest.
func (c *Cage) endNamespaces() error {
	c.mu.Lock()
	c.destroyed = true
	c.mu.Unlock()
	defer guest.CloseAll([]int{c.disk, c.root})
	if err := unix.PidfdSendSignal(c.init, unix.SIGKILL, nil, 0); err != nil && err != unix.ESRCH {
		unix.Close(c.init)
		return fmt.Errorf("kill the sandbox: %w", err)
	}
	return awaitExit(c.init)
}
