package container

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/sandfleet/sandfleet/worker/internal/agent/pid1"
	"github.com/sandfleet/sandfleet/worker/internal/disk"
	"github.com/sandfleet/sandfleet/worker/internal/forkserver"
	"github.com/sandfleet/sandfleet/worker/internal/languages"
	"github.com/sandfleet/sandfleet/worker/internal/platform"
	"github.com/sandfleet/sandfleet/worker/internal/sandbox/blank"
	"github.com/sandfleet/sandfleet/worker/internal/selfexe"
)

const (
	// agentRole is for the agents that need more than pid1.Role does.
	agentRole = "container"
	blankRole = "blank-container"
	// cgroupSocket, if a container has it, hands the agent the way into its programs' cgroup.
	cgroupSocket = "/dev/.cgroup"
	// setuidDir holds what stands in for setuid programs under gVisor.
	setuidDir = "setuid"
)

func init() {
	selfexe.Register(agentRole, serve)
	selfexe.Register(blankRole, serveBlank)
}

func serveBlank() error {
	config, err := pid1.ReadConfig()
	if err == nil {
		config.Runtime, err = blank.Wait()
	}
	if err != nil {
		return err
	}
	return pid1.Serve(config)
}

// serve is process 1 of a container. It returns when the worker hangs up or dies.
func serve() error {
	config, err := pid1.ReadConfig()
	if err != nil {
		return err
	}
	if config.Users == pid1.SharedIDs {
		if config.Cgroup, err = receiveCgroup(); err != nil {
			return fmt.Errorf("receive the programs' cgroup: %w", err)
		}
	}
	if config.GVisor && config.Disk {
		config.Route = routeShm
	}
	return pid1.Serve(config)
}

func receiveCgroup() ([]int, error) {
	conn, err := net.DialUnix("unix", nil, &net.UnixAddr{Name: cgroupSocket})
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	_, fds, err := forkserver.ReceiveFDs(conn, make([]byte, 1))
	if err == nil && len(fds) == 0 {
		err = errors.New("none came")
	}
	return fds, err
}

// sendCgroup answers the agent's one connection, which comes before any program runs.
func sendCgroup(listener *net.UnixListener, fds []int) error {
	conn, err := listener.AcceptUnix()
	if err != nil {
		return err
	}
	defer conn.Close()
	_, _, err = conn.WriteMsgUnix([]byte{0}, unix.UnixRights(fds...), nil)
	return err
}

func (d *driver) install() (err error) {
	if err := d.clearDir(); err != nil {
		return err
	}
	if d.platforms, err = platform.Open(filepath.Join(d.Dir, "platform")); err != nil {
		return err
	}
	if d.uncompiled, err = d.platforms.For("", writeSudo); err != nil {
		return err
	}
	if d.disks, err = disk.OpenFolder(filepath.Join(d.Dir, "disks")); err != nil {
		return err
	}
	return d.runtime.install(d.Dir)
}

func writeSudo(dir string) error {
	sudo := pid1.SudoScript(selfexe.Command(languages.PlatformDir))
	return cmp.Or(os.Mkdir(filepath.Join(dir, setuidDir), 0o755), os.WriteFile(filepath.Join(dir, setuidDir, "sudo"), []byte(sudo), 0o755))
}

func (d *driver) clearDir() error {
	entries, _ := os.ReadDir(d.Dir) // it may not be there yet
	var err error
	for _, entry := range entries {
		err = errors.Join(err, os.RemoveAll(filepath.Join(d.Dir, entry.Name())))
	}
	return err
}
