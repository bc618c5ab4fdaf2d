package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"syscall"
	"time"

	"github.com/sandfleet/sandfleet/internal/launch"
)

// smallDisk is the source of the mount on which one NATS server keeps its store.
const smallDisk = "small"

// onSmallDisk is that server. The others keep theirs on the machine's disk, where a sync takes time.
func (c *cluster) onSmallDisk() *node { return c.servers[len(c.servers)-1] }

// diskBytes is ample for the store and its Raft logs. Only what is used takes memory.
func (c *cluster) diskBytes() uint64 { return uint64(4*c.storeMB+1024) << 20 }

func (c *cluster) mountSmallDisk() error {
	if !c.network.isolated {
		return nil
	}
	n := c.onSmallDisk()
	dir := c.launcher.Path(n.name)
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	return launch.Run(n.host.command("mount", "--no-mtab", "--types", "tmpfs", "--options", fmt.Sprint("size=", c.diskBytes()), smallDisk, dir))
}

func (c *cluster) resizeDisk(bytes uint64) error {
	n := c.onSmallDisk()
	return launch.Run(n.host.command("mount", "--no-mtab", "--options", fmt.Sprint("remount,size=", bytes), c.launcher.Path(n.name)))
}

// fillDisk shrinks a server's disk to what it holds, until a write has failed. The server then
// takes no part until it is restarted, and the fleet must answer all jobs without it.
func fillDisk(ctx context.Context, d *drill) (string, error) {
	c, n := d.cluster, d.cluster.onSmallDisk()
	failedWrites := func() int { return strings.Count(n.process.Log(), "no space left") }
	before, struck := failedWrites(), time.Now()
	c.deaths.strike(n)
	err := launch.Await(ctx, "a write to fail on "+n.name, waitLimit, func(context.Context) error {
		if failedWrites() > before {
			return nil
		}
		var disk syscall.Statfs_t
		if err := syscall.Statfs(n.host.root+c.launcher.Path(n.name), &disk); err != nil {
			return err
		}
		// This fails if the server has written more meanwhile.
		return errors.Join(errors.New("none has"), c.resizeDisk((disk.Blocks-disk.Bfree)*uint64(disk.Bsize)))
	})
	if err != nil {
		return "", err
	}
	if err := d.awaitProgress(ctx); err != nil {
		return "", fmt.Errorf("with the disk of %s full: %w", n.name, err)
	}
	outcome := fmt.Sprintf("all answered with the disk of %s full after %.1f s", n.name, time.Since(struck).Seconds())
	if err := errors.Join(c.resizeDisk(c.diskBytes()), c.stop(n)); err != nil {
		return "", err
	}
	return outcome, c.start(n)
}
