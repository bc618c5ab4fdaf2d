package container

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	goruntime "runtime"
	"syscall"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/sandfleet/sandfleet/worker/internal/cgroup"
)

const socketName = "containerd.sock"

// daemonConfig keeps all of containerd inside the run folder. Nothing it stores
// outlives the worker, so it need not sync. Version 2 suits 1.7 and later.
const daemonConfig = `version = 2
root = "%[1]s/root"
state = "%[1]s/state"
imports = []
disabled_plugins = [
  "io.containerd.cri.v1.images", "io.containerd.cri.v1.runtime", "io.containerd.grpc.v1.cri",
  "io.containerd.internal.v1.opt", "io.containerd.nri.v1.nri",
]
[grpc]
address = "%[1]s/` + socketName + `"
[ttrpc]
address = "%[1]s/` + socketName + `.ttrpc"
[debug]
level = "error"
[plugins."io.containerd.metadata.v1.bolt"]
no_sync = true
[plugins."io.containerd.monitor.v1.cgroups"]
no_prometheus = true
[plugins."io.containerd.shim.v1.manager"]
socket_dir = "%[1]s/s"
`

// daemon is a private containerd. It dies with the worker. Its shims do not,
// but they share its cgroup, where Close or the next sweep finds them.
type daemon struct {
	program, config, socket string
	group                   *cgroup.Group
	log                     hclog.Logger
	output                  head
	quit                    context.CancelFunc
	// exits reports the first exit, and is closed after the last.
	exits chan error
}

func startDaemon(ctx context.Context, program string, l *runFolder, tree *cgroup.Tree, log hclog.Logger) (_ *daemon, err error) {
	d := &daemon{program: program, config: l.path("config.toml"), socket: l.path(socketName), log: log, exits: make(chan error, 1)}
	if err := os.WriteFile(d.config, fmt.Appendf(nil, daemonConfig, l.path()), 0o600); err != nil {
		return nil, err
	}
	if d.group, err = tree.New("containerd"); err != nil {
		return nil, err
	}
	// Under cgroup v1 the containers are beneath it, and must together outweigh the sessions beside it.
	if err := d.group.Weigh(float64(goruntime.NumCPU())); err != nil {
		return nil, err
	}
	var life context.Context
	life, d.quit = context.WithCancel(context.Background())
	go d.supervise(life)
	if err := d.await(ctx); err != nil {
		d.stop()
		return nil, err
	}
	return d, nil
}

// supervise restarts containerd if it crashes. Running containers go on meanwhile.
func (d *daemon) supervise(life context.Context) {
	defer close(d.exits)
	goruntime.LockOSThread() // the parent-death signal follows the thread
	for {
		err := d.run(life)
		if life.Err() != nil {
			return
		}
		d.log.Error("containerd ended", "error", err, "output", d.output.String())
		select {
		case d.exits <- err:
		default:
		}
		select {
		case <-life.Done():
			return
		case <-time.After(time.Second):
		}
	}
}

func (d *daemon) run(life context.Context) error {
	cmd := exec.CommandContext(life, d.program, "--config", d.config)
	cmd.Dir = "/"
	cmd.Env = []string{"PATH=" + filepath.Dir(d.program) + ":" + os.Getenv("PATH")}
	// Its own group, so that Ctrl-C leaves it up while the worker drains.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
	cmd.Stderr, cmd.WaitDelay = &d.output, time.Second
	d.output.Reset()
	if err := cmd.Start(); err != nil {
		return err
	}
	if err := d.group.Add(cmd.Process.Pid); err != nil {
		return errors.Join(err, cmd.Process.Kill(), cmd.Wait())
	}
	return cmd.Wait()
}

func (d *daemon) await(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, exchangeTimeout)
	defer cancel()
	for {
		if conn, err := net.Dial("unix", d.socket); err == nil {
			return conn.Close()
		}
		select {
		case err := <-d.exits:
			return fmt.Errorf("%s: %w: %s", d.program, err, d.output.String())
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(10 * time.Millisecond):
		}
	}
}

func (d *daemon) stop() {
	d.quit()
	for range d.exits {
	}
}
