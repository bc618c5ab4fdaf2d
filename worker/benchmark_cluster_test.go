//go:build linux

package worker

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/hashicorp/go-hclog"
	"github.com/prometheus/procfs"

	"github.com/sandfleet/sandfleet/internal/config"
	"github.com/sandfleet/sandfleet/internal/launch"
	"github.com/sandfleet/sandfleet/internal/queue"
	"github.com/sandfleet/sandfleet/schema"
)

// BenchmarkServers is BenchmarkQueue on nats-server processes, each with a dispatcher and a worker, and with the keys that
// clients add by default. On one machine more servers give no more jobs a second, so it weighs the busiest server's work.
func BenchmarkServers(b *testing.B) {
	program, err := exec.LookPath(cmp.Or(os.Getenv("SANDFLEET_NATS_SERVER"), "../bin/nats-server"))
	if err != nil {
		b.Skip("`make nats-server` builds the server for this")
	}
	for _, shape := range [][2]int{{1, 1}, {3, 1}, {3, 6}, {6, 12}} {
		b.Run(fmt.Sprintf("servers=%d/partitions=%d", shape[0], shape[1]), func(b *testing.B) {
			policy, err := config.Parse("policy.hcl", nil)
			r := &rig{TB: b, policy: policy, languages: []schema.Language{schema.Python}, log: hclog.NewNullLogger()}
			r.must(err)
			servers := r.natsServers(program, shape[0])
			var doors []caller
			callers := 96 * shape[1] // or each stream would have fewer writes to share a sync
			for _, s := range servers {
				r.bus = queue.Server{URL: s.url}
				doors = append(doors, r.through(r.dispatcher(partitions(shape[1])), ""))
				r.worker(Options{Slots: callers / len(servers)})
				r.eventually("the tier is served", func() bool {
					_, err := doors[len(doors)-1].Run(b.Context(), schema.Request{})
					return err == nil
				})
			}
			run := func(name string, jobs int) {
				together(callers, jobs, func(i int) {
					if _, err := doors[i%len(doors)].Run(b.Context(), schema.Request{IdempotencyKey: fmt.Sprint(name, i)}); err != nil {
						b.Error(err)
					}
				})
			}
			run("opening the lanes", 1200)
			cpu, messages := r.weigh(servers, nil, nil)
			before := cpuTime()
			for i := 0; b.Loop(); i++ {
				run(fmt.Sprint(i, "-"), serversJobs)
			}
			own, jobs := cpuTime()-before, float64(b.N*serversJobs)
			cpu, messages = r.weigh(servers, cpu, messages)
			b.ReportMetric(jobs/b.Elapsed().Seconds(), "jobs/s")
			b.ReportMetric(float64(own.Microseconds())/jobs, "others-cpu-µs/job")
			b.ReportMetric(slices.Max(cpu)*1e6/jobs, "busiest-cpu-µs/job")
			for i := range servers {
				b.Logf("server %d: %.0f µs and %.1f messages for each job", i, cpu[i]*1e6/jobs, messages[i]/jobs)
			}
		})
	}
}

// serversJobs is the length of one round of BenchmarkServers.
const serversJobs = 10_000

type natsServer struct {
	url, monitor string
	pid          int
}

func (r *rig) natsServers(program string, count int) (servers []natsServer) {
	ports, err := launch.FreePorts(3 * count)
	r.must(err)
	var routes []string
	for _, port := range ports[2*count:] {
		routes = append(routes, fmt.Sprintf("nats://127.0.0.1:%d", port))
	}
	for i := range count {
		dir := r.TempDir()
		settings := fmt.Sprintf("server_name: n%d\nlisten: 127.0.0.1:%d\nhttp: 127.0.0.1:%d\njetstream { store_dir: %q, sync_interval: always }\n", i, ports[i], ports[count+i], dir)
		if count > 1 {
			settings += fmt.Sprintf("cluster { name: bench, listen: 127.0.0.1:%d, routes: [%s] }\n", ports[2*count+i], strings.Join(routes, ", "))
		}
		r.must(os.WriteFile(filepath.Join(dir, "nats.conf"), []byte(settings), 0o600))
		server := exec.Command(program, "--config", filepath.Join(dir, "nats.conf"))
		server.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
		r.must(server.Start())
		r.Cleanup(func() {
			_ = server.Process.Kill()
			_ = server.Wait()
		})
		servers = append(servers, natsServer{fmt.Sprint("nats://127.0.0.1:", ports[i]), fmt.Sprint("http://127.0.0.1:", ports[count+i]), server.Process.Pid})
	}
	return servers
}

// weigh returns each server's seconds of CPU, and the messages that it took and sent, since an earlier weighing if there was one.
func (r *rig) weigh(servers []natsServer, earlierCPU, earlierMessages []float64) (cpu, messages []float64) {
	for i, s := range servers {
		process, err := procfs.NewProc(s.pid)
		r.must(err)
		stat, err := process.Stat()
		r.must(err)
		page, err := http.Get(s.monitor + "/varz")
		r.must(err)
		var counts struct {
			In  float64 `json:"in_msgs"`
			Out float64 `json:"out_msgs"`
		}
		r.must(cmp.Or(json.NewDecoder(page.Body).Decode(&counts), page.Body.Close()))
		cpu, messages = append(cpu, stat.CPUTime()), append(messages, counts.In+counts.Out)
		if earlierCPU != nil {
			cpu[i], messages[i] = cpu[i]-earlierCPU[i], messages[i]-earlierMessages[i]
		}
	}
	return cpu, messages
}
