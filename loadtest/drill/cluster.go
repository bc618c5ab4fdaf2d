package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/sandfleet/sandfleet/client"
	"github.com/sandfleet/sandfleet/internal/launch"
)

const (
	nodesPerRole = 3
	workerSlots  = 8
	// sessionsPerWorker sets how many workers there are, if that comes to more.
	sessionsPerWorker = 32
)

// node is one program of the fleet, over all its starts.
type node struct {
	name, role string
	host       host
	// A NATS server listens on all three, a dispatcher on the first.
	address, routeAddress, monitorAddress string
	healthURL                             string
	argv, env                             []string
	process                               *launch.Process
}

// cluster is a fleet set up as for production.
type cluster struct {
	launcher                      *launch.Launcher
	network                       *network
	servers, dispatchers, workers []*node
	// passwords is keyed by NATS user. A tenant's is also its API key.
	passwords  map[string]string
	storeMB    int
	partitions int
	// noisyMB is the noisy tenant's part of that.
	noisyMB  int
	sessions int
	deaths   deaths
	traces   traces
	turns    map[string]*int
}

func newCluster(l *launch.Launcher, isolated bool, storeMB, noisyMB, sessions, partitions int) (c *cluster, err error) {
	c = &cluster{
		launcher: l, storeMB: storeMB, noisyMB: noisyMB, sessions: sessions, partitions: partitions,
		turns: map[string]*int{worker: new(0), dispatcher: new(0)},
	}
	if c.network, err = newNetwork(l, isolated); err != nil {
		return nil, err
	}
	if err := c.addNodes(); err != nil {
		return nil, err
	}
	if err := c.configure(); err != nil {
		return nil, err
	}
	if err := errors.Join(c.partWorkers(), c.mountSmallDisk()); err != nil {
		return nil, err
	}
	return c, nil
}

func (c *cluster) addNodes() error {
	var nodes []*node
	for _, role := range []string{natsServer, dispatcher, worker} {
		count := nodesPerRole
		if role == worker {
			count = max(count, c.sessions/sessionsPerWorker)
		}
		for i := range count {
			nodes = append(nodes, &node{name: fmt.Sprint(role, 1+i), role: role})
		}
	}
	ports, err := launch.FreePorts(3 * len(nodes))
	if err != nil {
		return err
	}
	for i, n := range nodes {
		if n.host, err = c.network.addHost(n.name); err != nil {
			return err
		}
		for j, address := range []*string{&n.address, &n.routeAddress, &n.monitorAddress} {
			*address = net.JoinHostPort(n.host.ip, strconv.Itoa(ports[3*i+j]))
		}
		switch n.role {
		case natsServer:
			n.healthURL, c.servers = "http://"+n.monitorAddress+"/healthz", append(c.servers, n)
		case dispatcher:
			n.healthURL, c.dispatchers = "http://"+n.address+"/readyz", append(c.dispatchers, n)
		default:
			c.workers = append(c.workers, n)
		}
	}
	return nil
}

// partWorkers hides each worker's folder from the others, as if they were on different machines.
func (c *cluster) partWorkers() error {
	if !c.network.isolated {
		return nil
	}
	for _, n := range c.workers {
		for _, other := range c.workers {
			if other == n {
				continue
			}
			if err := n.host.hide(c.launcher.Path(other.name)); err != nil {
				return err
			}
		}
	}
	return nil
}

func (c *cluster) nodes() []*node { return slices.Concat(c.servers, c.dispatchers, c.workers) }

func (c *cluster) withRole(role string) []*node {
	return slices.DeleteFunc(c.nodes(), func(n *node) bool { return n.role != role })
}

func (c *cluster) start(n *node) (err error) {
	command := n.host.command(n.argv...)
	command.Env = n.env
	n.process, err = c.launcher.Start(n.name, command)
	return err
}

func (c *cluster) stop(n *node) error {
	c.traces.note(n.process)
	n.process.Signal(syscall.SIGTERM)
	if _, inTime := n.process.Wait(c.patience()); !inTime {
		return fmt.Errorf("%s was still running %v after SIGTERM", n.name, c.patience())
	}
	return n.process.Stop()
}

// movingTime is ample for saving and resuming every session.
func (c *cluster) movingTime() time.Duration { return time.Duration(c.sessions) * 2 * time.Second }

// patience is waitLimit for a wait in which sessions move.
func (c *cluster) patience() time.Duration { return waitLimit + c.movingTime() }

// stopWorkers is for a drill that ends early. Workers must go while NATS is
// there, or they would hold on to their results for as long as they may drain.
func (c *cluster) stopWorkers() {
	for _, n := range c.workers {
		if n.process != nil && n.process.Running() {
			_ = n.process.Stop() // The drill has failed already.
		}
	}
}

// victim picks workers and dispatchers in turn, and of the servers the leader.
// The label names it for the log.
func (c *cluster) victim(ctx context.Context, role string) (n *node, label string, err error) {
	if role == natsServer {
		return c.leader(ctx)
	}
	nodes := c.withRole(role)
	n = nodes[*c.turns[role]%len(nodes)]
	*c.turns[role]++
	return n, n.name, nil
}

func (c *cluster) natsURL(user string) string {
	var urls []string
	for _, n := range c.servers {
		urls = append(urls, fmt.Sprintf("tls://%s:%s@%s", user, c.passwords[user], n.address))
	}
	return strings.Join(urls, ",")
}

func (c *cluster) doors(tenant string, silence time.Duration) (doors, error) {
	all := doors{silence: silence}
	var urls []string
	for _, n := range c.dispatchers {
		urls = append(urls, "http://"+n.address)
	}
	for _, url := range append(urls, c.natsURL(tenant)) {
		door, err := client.New(url, client.WithAPIKey(c.passwords[tenant]), client.WithRetries(0), client.WithNATSOptions(
			nats.RootCAs(c.launcher.Path(certificateFile)), nats.RetryOnFailedConnect(true),
		))
		if err != nil {
			return all, err
		}
		all.clients = append(all.clients, door)
	}
	return all, nil
}
