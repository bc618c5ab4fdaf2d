package criu

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/sandfleet/sandfleet/worker/internal/cgroup"
	"github.com/sandfleet/sandfleet/worker/internal/sandbox"
	"github.com/sandfleet/sandfleet/worker/internal/thread"
)

// Copy is what a copy of a checkpoint has of its own.
type Copy struct {
	// Build is as in Site.
	Build func() (root string, source func(mountpoint string) string, err error)
	// Uses lists the folders that Build and its sources need.
	Uses []string
	ID   int
	// Streams become the agent's standard input, output and error.
	Streams []*os.File
	// Group is empty. It becomes the root of the copy's cgroup namespace.
	Group   *cgroup.Group
	Devices *cgroup.Devices
}

// Restore starts a copy, in new namespaces. It returns the agent, which is this process's child.
func (c *Checkpoint) Restore(ctx context.Context, as Copy) (*os.Process, error) {
	given := &handOver{}
	defer given.close()
	for i, key := range c.saved.Streams {
		given.add(key, as.Streams[i])
	}
	entrances, err := as.Group.EntrancesWith(as.Devices)
	for _, fd := range entrances {
		given.entrances = append(given.entrances, given.own(fd))
	}
	if err == nil && c.tool.Old {
		err = reseedKernel()
	}
	if err != nil {
		return nil, err
	}
	var agent *os.Process
	err = thread.Run(func() (err error) {
		agent, err = c.restore(ctx, as, given)
		return err
	})
	if err != nil {
		return nil, errors.Join(err, Site{Programs: as.Group}.abandon())
	}
	return agent, nil
}

func (c *Checkpoint) restore(ctx context.Context, as Copy, given *handOver) (*os.Process, error) {
	if err := ownMounts(unix.CLONE_NEWNET | unix.CLONE_NEWIPC); err != nil {
		return nil, err
	}
	if err := cmp.Or(sandbox.SetUpLoopback(), c.tool.lendFindings(append(as.Uses, c.dir)...), c.stage(as.ID)); err != nil {
		return nil, err
	}
	root, source, err := as.Build()
	if err != nil {
		return nil, err
	}
	options, err := c.saved.placing(root, source, c.staging())
	if err != nil {
		return nil, err
	}
	// CRIU makes a cgroup namespace only if it may also choose the cgroups.
	argv := append([]string{"unshare", "--cgroup"}, c.tool.args("restore", c.staging(), append(options, given.options...)...)...)
	if err := given.run(ctx, append(argv, "--file-validation", "filesize")); err != nil {
		return nil, failure(ctx, "restore its processes", c.staging(), err)
	}
	text, err := os.ReadFile(filepath.Join(c.staging(), pidFile))
	pid, _ := strconv.Atoi(string(text))
	if pid <= 0 {
		return nil, fmt.Errorf("CRIU did not name the restored agent: %w", cmp.Or(err, strconv.ErrSyntax))
	}
	return os.FindProcess(pid)
}
