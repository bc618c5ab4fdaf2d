package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"time"

	"github.com/sandfleet/sandfleet/client"
	"github.com/sandfleet/sandfleet/internal/launch"
	"github.com/sandfleet/sandfleet/schema"
)

// startTimeout allows for a microVM's first boot and snapshot.
const startTimeout = 10 * time.Minute

// fleet is a running fleet of one tier.
type fleet struct {
	*client.Client
	bench                           *bench
	name                            string
	tier                            schema.Tier
	httpAddr, natsAddr, monitorAddr string
	env                             []string
	// workerArgs, if set, take the place of the tier and its usual image.
	workerArgs       []string
	servers, workers []*launch.Process
}

func (b *bench) newFleet(tier schema.Tier) (*fleet, error) {
	ports, err := launch.FreePorts(3)
	if err != nil {
		return nil, err
	}
	f := &fleet{
		bench: b, name: fmt.Sprintf("%s%d", tier, len(b.fleets)), tier: tier,
		httpAddr: fmt.Sprint("127.0.0.1:", ports[0]), natsAddr: fmt.Sprint("127.0.0.1:", ports[1]), monitorAddr: fmt.Sprint("127.0.0.1:", ports[2]),
	}
	if f.Client, err = client.New("http://"+f.httpAddr, client.WithRetries(0), client.WithAPIKey("")); err != nil {
		return nil, err
	}
	b.fleets = append(b.fleets, f)
	return f, nil
}

// build is a sandfleet binary, and its image store if it has its own. An image takes the place of the tier's usual one.
type build struct{ path, imageStore, image string }

type devKey struct {
	build
	tier schema.Tier
}

// dev returns the tier's `sandfleet dev`, which has default settings.
func (b *bench) dev(ctx context.Context, tier schema.Tier) (*fleet, error) {
	return b.devOf(ctx, build{path: b.launcher.Sandfleet}, tier)
}

func (b *bench) devOf(ctx context.Context, of build, tier schema.Tier) (*fleet, error) {
	if f := b.devs[devKey{of, tier}]; f != nil {
		return f, nil
	}
	f, err := b.newFleet(tier)
	if err != nil {
		return nil, err
	}
	if of.imageStore != "" {
		f.env = []string{"SANDFLEET_IMAGE_STORE=" + of.imageStore}
	}
	if of.image != "" {
		f.workerArgs = []string{"--tiers", string(tier), "--image", of.image, "--vmm", b.vmm}
	}
	args := f.sandboxArgs("dev", "--listen", f.httpAddr, "--nats-listen", f.natsAddr, "--data-dir", b.launcher.Path(f.name))
	if err := f.start(&f.workers, "dev", of.path, args...); err != nil {
		return nil, err
	}
	if err := f.awaitWorkers(ctx); err != nil {
		return nil, err
	}
	b.devs[devKey{of, tier}] = f
	return f, nil
}

// split starts a NATS server, a dispatcher and workers as separate processes,
// for measures that count or weigh them apart. The caller stops it.
func (b *bench) split(ctx context.Context, tier schema.Tier, workers, slots int) (*fleet, error) {
	f, err := b.newFleet(tier)
	if err != nil {
		return nil, err
	}
	if err := f.startServers(); err != nil {
		return nil, err
	}
	return f, f.startWorkers(ctx, workers, slots)
}

func (f *fleet) startServers(dispatcherArgs ...string) error {
	l := f.bench.launcher
	config := l.Path(f.name + ".conf")
	settings := fmt.Sprintf("listen: %q\nhttp: %q\njetstream { store_dir: %q, sync_interval: always }\n", f.natsAddr, f.monitorAddr, l.Path(f.name, "nats"))
	if err := os.WriteFile(config, []byte(settings), 0o600); err != nil {
		return err
	}
	if err := f.start(&f.servers, "nats", l.NATS, "--config", config); err != nil {
		return err
	}
	return f.start(&f.servers, "dispatcher", l.Sandfleet,
		append([]string{"dispatcher", "--nats", "nats://" + f.natsAddr, "--listen", f.httpAddr, "--max-queued", "1000000"}, dispatcherArgs...)...)
}

func (f *fleet) dispatcher() *launch.Process { return f.servers[len(f.servers)-1] }

// startWorkers starts workers on a fleet that has none, and waits until they take jobs.
func (f *fleet) startWorkers(ctx context.Context, count, slots int) error {
	for n := range count {
		name := fmt.Sprint("worker", n)
		args := f.sandboxArgs("worker", "--nats", "nats://"+f.natsAddr, "--name", name, "--data-dir", f.bench.launcher.Path(f.name, name), "--slots", strconv.Itoa(slots))
		if err := f.start(&f.workers, name, f.bench.launcher.Sandfleet, args...); err != nil {
			return err
		}
	}
	return f.awaitWorkers(ctx)
}

func (f *fleet) sandboxArgs(args ...string) []string {
	if f.workerArgs != nil {
		return append(args, f.workerArgs...)
	}
	args = append(args, "--tiers", string(f.tier))
	if f.tier == schema.TierProcess {
		return append(args, "--python", f.bench.python)
	}
	return append(args, "--image", f.bench.image, "--vmm", f.bench.vmm)
}

func (f *fleet) start(among *[]*launch.Process, name, program string, args ...string) error {
	command := exec.Command(program, args...)
	command.Env = f.env
	p, err := f.bench.launcher.Start(f.name+"-"+name, command)
	if err == nil {
		*among = append(*among, p)
	}
	return err
}

func (f *fleet) awaitWorkers(ctx context.Context) error {
	return launch.Await(ctx, "the workers of "+f.name, startTimeout, func(ctx context.Context) error {
		for _, p := range slices.Concat(f.servers, f.workers) {
			if err := p.Err(); err != nil {
				return err
			}
		}
		status, err := f.Fleet(ctx)
		if err != nil {
			return err
		}
		return launch.CheckWorkers(status, len(f.workers))
	})
}

// stopWorkers stops the workers and leaves the queue.
func (f *fleet) stopWorkers() error { return stopAll(&f.workers) }

func (f *fleet) stop() error { return errors.Join(f.Close(), f.stopWorkers(), stopAll(&f.servers)) }

func stopAll(processes *[]*launch.Process) (err error) {
	for _, p := range slices.Backward(*processes) {
		err = errors.Join(err, p.Stop())
	}
	*processes = nil
	return err
}

// release stops a fleet that is no longer needed, and leaves any error in doing so for the end.
func (f *fleet) release() { f.bench.problems = append(f.bench.problems, f.stop()) }
