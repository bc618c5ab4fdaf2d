package main

import (
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"

	"github.com/sandfleet/sandfleet/internal/launch"
)

const (
	// outerNetwork names, in the environment, the namespace that the drill has left.
	outerNetwork = "DRILL_OUTER_NETWORK"
	// subnet is reserved for documentation, and exists only in the drill's namespaces.
	subnet = "192.0.2."
	// cover is the source of the mounts that hide makes.
	cover = "elsewhere"
)

// enterOwnNetwork starts the drill over in a new network namespace, so that it
// adds no link, address or rule to the machine's. It reports false where that
// is not allowed.
func enterOwnNetwork() (bool, error) {
	current, err := os.Readlink("/proc/self/ns/net")
	if err != nil {
		return false, err
	}
	if outer := os.Getenv(outerNetwork); outer != "" {
		return outer != current, nil
	}
	probe := exec.Command("unshare", "--net", "true")
	if probe.Run() != nil {
		return false, nil
	}
	self, err := os.Executable()
	if err != nil {
		return false, err
	}
	return false, syscall.Exec(probe.Path, append([]string{"unshare", "--net", self}, os.Args[1:]...), append(os.Environ(), outerNetwork+"="+current))
}

// network gives each node a host: its own mounts and a namespace on a bridge if
// it is isolated, and otherwise the loopback address.
type network struct {
	launcher *launch.Launcher
	isolated bool
	hosts    int
}

// host is where one node lives.
type host struct {
	ip string
	// enter is what goes before a command to run it there.
	enter []string
	// mounts is the file that lists what is mounted there.
	mounts string
	// root goes before a path to reach it there.
	root string
}

func newNetwork(l *launch.Launcher, isolated bool) (*network, error) {
	n := &network{launcher: l, isolated: isolated}
	if !isolated {
		return n, nil
	}
	return n, host{}.configure("link set lo up", "link add name hub type bridge", "address add "+subnet+"254/24 dev hub", "link set dev hub up")
}

func (n *network) addHost(name string) (host, error) {
	if !n.isolated {
		return host{ip: "127.0.0.1", mounts: "/proc/self/mounts"}, nil
	}
	// The namespaces have no names, and so end with the process that holds them.
	command := exec.Command("sleep", "infinity")
	command.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWNET, Unshareflags: syscall.CLONE_NEWNS}
	holder, err := n.launcher.Start(name+"-host", command)
	if err != nil {
		return host{}, err
	}
	n.hosts++
	h := host{
		ip: fmt.Sprint(subnet, n.hosts), mounts: fmt.Sprintf("/proc/%d/mounts", holder.PID()), root: fmt.Sprintf("/proc/%d/root", holder.PID()),
		enter: []string{"nsenter", fmt.Sprint("--target=", holder.PID()), "--net", "--mount", "--wd"},
	}
	link := fmt.Sprintf("link add name %s master hub up type veth peer name eth0 netns %d", name, holder.PID())
	if err := (host{}).configure(link); err != nil {
		return host{}, err
	}
	return h, h.configure("link set lo up", "address add "+h.ip+"/24 dev eth0", "link set dev eth0 up")
}

func (h host) command(argv ...string) *exec.Cmd {
	argv = slices.Concat(h.enter, argv)
	return exec.Command(argv[0], argv[1:]...)
}

func (h host) script(lines []string, argv ...string) error {
	command := h.command(argv...)
	command.Stdin = strings.NewReader(strings.Join(lines, "\n") + "\n")
	return launch.Run(command)
}

func (h host) configure(lines ...string) error { return h.script(lines, "ip", "-batch", "-") }

// hide covers a folder with an empty one, on this host alone.
func (h host) hide(dir string) error {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	return launch.Run(h.command("mount", "--no-mtab", "--types", "tmpfs", "--read-only", cover, dir))
}

// cutFrom silently drops all packets between a node and the others.
func (n *node) cutFrom(others []*node) error {
	var addresses []string
	for _, other := range others {
		if other != n {
			addresses = append(addresses, other.host.ip)
		}
	}
	set := "{ " + strings.Join(addresses, ", ") + " }"
	return n.host.script([]string{
		"table ip partition {",
		"chain arriving { type filter hook input priority 0; ip saddr " + set + " drop; }",
		"chain leaving { type filter hook output priority 0; ip daddr " + set + " drop; }",
		"}",
	}, "nft", "-f", "-")
}

func (h host) rejoin() error {
	return launch.Run(h.command("nft", "delete", "table", "ip", "partition"))
}
