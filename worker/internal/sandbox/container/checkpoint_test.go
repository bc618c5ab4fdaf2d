package container

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	goruntime "runtime"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/prometheus/procfs"

	"github.com/sandfleet/sandfleet/internal/hosttest"
	"github.com/sandfleet/sandfleet/schema"
	"github.com/sandfleet/sandfleet/worker/internal/agentclient"
	pb "github.com/sandfleet/sandfleet/worker/internal/agentproto"
	"github.com/sandfleet/sandfleet/worker/internal/forkserver"
	"github.com/sandfleet/sandfleet/worker/internal/sandbox"
)

// checkpointed takes a checkpoint now, as demand would later.
func (o opened) checkpointed(t testing.TB, template forkserver.Template) *supply {
	t.Helper()
	_, err := o.runtime.memory()
	hosttest.Need(t, err)
	i, err := o.load(t.Context(), o.image)
	check(t, err)
	s := o.supplyFor(i, o.specOf(template))
	o.demand = 0
	check(t, o.takeCheckpoint(t.Context(), i, o.specOf(template)))
	return s
}

func (o opened) specOf(template forkserver.Template) sandbox.Spec {
	spec := sandbox.Spec{Image: o.image, Template: template, Cold: template == noTemplate}
	spec.Size = o.Size(spec, schema.DefaultLimits())
	return spec
}

// warm returns a plain container as a pool would hold it.
func (o opened) warm(t *testing.T, restored bool) (*box, *agentclient.Client) {
	t.Helper()
	made, client := newSandbox(t, o)
	check(t, client.Prepare(t.Context(), forkserver.Plain))
	if b := made.(*box); b.copied != restored {
		t.Fatalf("restored is %v, want %v", !restored, restored)
	}
	return made.(*box), client
}

// wallsOf describes each thread of a container, and its files, with nothing that must differ between two.
func wallsOf(t *testing.T, b *box) (lines []string) {
	read := func(path string) string {
		text, err := os.ReadFile(path)
		check(t, err)
		return string(text)
	}
	rights := regexp.MustCompile(`(?m)^(Umask|Uid|Gid|Groups|Cap|NoNewPrivs|Seccomp|Speculation|Cpus_allowed|TracerPid).*`)
	for _, thread := range b.group.Threads() {
		status := read(thread + "/status")
		about := slices.Concat(rights.FindAllString(status, -1), strings.Split(read(thread+"/limits"), "\n"), []string{read(thread + "/oom_score_adj")})
		for _, kind := range []string{"cgroup", "ipc", "mnt", "net", "pid", "time", "user", "uts"} {
			theirs, _ := os.Readlink(thread + "/ns/" + kind)
			ours, _ := os.Readlink("/proc/self/ns/" + kind)
			about = append(about, fmt.Sprint("the host's ", kind, ": ", theirs == ours))
		}
		environ, err := os.Stat(thread + "/environ") // root's, if the process is not dumpable
		check(t, err)
		about = append(about, fmt.Sprint("owner ", environ.Sys().(*syscall.Stat_t).Uid))
		for _, line := range about {
			lines = append(lines, strings.Fields(status)[1]+": "+strings.ReplaceAll(line, fmt.Sprint(b.ids.ID), "ID"))
		}
	}
	agent := fmt.Sprint("/proc/", b.first.Pid)
	for line := range strings.Lines(read(agent + "/mountinfo")) {
		lines = append(lines, strings.Join(strings.Fields(line)[3:], " "))
	}
	files, _ := filepath.Glob(agent + "/root/dev/*")
	for _, file := range append(files, agent+"/root/dev") {
		info, err := os.Lstat(file)
		check(t, err)
		target, _ := os.Readlink(file)
		stat := info.Sys().(*syscall.Stat_t)
		lines = append(lines, fmt.Sprintln(info.Name(), info.Mode(), stat.Uid, stat.Gid, stat.Rdev, target))
	}
	if group := regexp.MustCompile(`:devices:(.*)`).FindStringSubmatch(read(agent + "/cgroup")); group != nil {
		lines = append(lines, read("/sys/fs/cgroup/devices"+group[1]+"/devices.list"))
	}
	slices.Sort(lines)
	return slices.Compact(lines)
}

func TestACopyHasTheWallsOfAFreshContainer(t *testing.T) {
	opened := open(t, Options{})
	fresh, freshClient := opened.warm(t, false)
	opened.checkpointed(t, forkserver.Plain)
	restored, client := opened.warm(t, true)
	want, got := wallsOf(t, fresh), wallsOf(t, restored)
	for _, line := range slices.Concat(want, got) {
		if inFresh, inCopy := slices.Contains(want, line), slices.Contains(got, line); inFresh != inCopy {
			t.Errorf("in the fresh one %v, in the copy %v: %s", inFresh, inCopy, line)
		}
	}
	const view = `
import os, socket
print(socket.gethostname(), socket.if_nameindex(), os.listdir("/tmp"), os.listdir("."), sorted(os.listdir("/proc/self/fd")))
print([line for line in open("/proc/self/cgroup") if not line.endswith(":/\n")])`
	if want, got := python(t, freshClient, view), python(t, client, view); got != want || !strings.HasPrefix(got, "sandbox") {
		t.Errorf("the copy sees %s\nand the fresh one %s", got, want)
	}
}

func TestCopiesShareNoUserFileOrSeedAndHaveTheTime(t *testing.T) {
	for _, runtime := range []string{"runc", "gvisor"} {
		t.Run(runtime, func(t *testing.T) {
			opened, seen := open(t, Options{Runtime: runtime}), map[string]bool{}
			opened.checkpointed(t, forkserver.Plain)
			for range 2 {
				b, client := opened.warm(t, true)
				before := time.Now().UnixMicro()
				got := strings.Fields(python(t, client, `
import os, random, time
print(time.time_ns() // 1000, len(os.listdir("/tmp")), random.random(), os.urandom(8).hex())
open("/tmp/left", "w").close()`))
				// gVisor keeps a clock of its own, close to the host's.
				const drift = 50_000
				if now, _ := strconv.ParseInt(got[0], 10, 64); now < before-drift || now > time.Now().UnixMicro()+drift || got[1] != "0" {
					t.Fatalf("got %q at %d", got, before)
				}
				for _, own := range append(got[2:], fmt.Sprint(b.ids.ID)) {
					if seen[own] {
						t.Errorf("two copies have %s", own)
					}
					seen[own] = true
				}
			}
		})
	}
}

func TestADamagedCheckpointFailsNoJob(t *testing.T) {
	opened := open(t, Options{})
	s := opened.checkpointed(t, forkserver.Plain)
	pages, _ := filepath.Glob(opened.Dir + "/image-*/checkpoint-*/pages-*")
	check(t, os.Truncate(pages[len(pages)-1], 0))
	for range mostFailures {
		if _, client := opened.warm(t, false); python(t, client, "print(1)") != "1\n" {
			t.Error("the container in a copy's place does not work")
		}
	}
	if s.checkpoint.Load() != nil {
		t.Error("the checkpoint is still in use")
	}
}

func TestACopyThatFailsMidwayLeavesNothing(t *testing.T) {
	opened := open(t, Options{})
	opened.checkpointed(t, forkserver.Plain)
	opened.Fault = func(step string) error {
		if step != "make the meter" {
			return nil
		}
		opened.Fault = nil
		return errors.New("injected failure")
	}
	failed := fmt.Sprintf("%s.%d", strings.TrimPrefix(opened.run.name, runPrefix), opened.made.Load()+1)
	opened.warm(t, false)
	if left := traces(failed); len(left) > 0 {
		t.Errorf("left: %v", left)
	}
}

// BenchmarkCheckpoint has the same jobs take turns in containers that runc starts and in copies of a checkpoint,
// as many at once as there are processors. Its processor time is the whole host's.
func BenchmarkCheckpoint(b *testing.B) {
	const trivial, pandas = "print(3)", "import pandas\nprint(pandas.Series([1, 2]).sum())"
	for _, c := range []struct {
		runtime  string
		template forkserver.Template
		code     string
	}{
		{"runc", noTemplate, trivial}, {"runc", forkserver.Plain, trivial}, {"runc", forkserver.Data, pandas},
		{"gvisor", noTemplate, trivial}, {"gvisor", forkserver.Plain, trivial}, {"gvisor", forkserver.Data, pandas},
	} {
		template, code := c.template, c.code
		b.Run(c.runtime+"/"+string(template), func(b *testing.B) {
			opened := open(b, Options{Runtime: c.runtime})
			var err error
			opened.image, err = sandbox.OpenImage(b.Context(), "data")
			hosttest.Need(b, err)
			s := opened.checkpointed(b, template)
			ways := map[string]*checkpoint{"fresh": nil, "copy": s.checkpoint.Load()}
			const turn = 2
			wall, cpu := map[string]float64{}, map[string]float64{}
			for b.Loop() {
				for way, from := range ways {
					s.checkpoint.Store(from)
					began, used := time.Now(), hostCPU(b)
					var jobs sync.WaitGroup
					for range goruntime.NumCPU() {
						jobs.Go(func() {
							for range turn {
								if err := opened.lifetime(b.Context(), template, code, from != nil); err != nil {
									b.Error(err)
								}
							}
						})
					}
					jobs.Wait()
					wall[way] += time.Since(began).Seconds()
					cpu[way] += hostCPU(b) - used
				}
			}
			b.ReportMetric(0, "ns/op")
			for way := range ways {
				jobs := float64(b.N * turn * goruntime.NumCPU())
				b.ReportMetric(jobs/wall[way], way+"-jobs/s")
				b.ReportMetric(1000*cpu[way]/jobs, way+"-cpu-ms")
			}
		})
	}
}

// lifetime is all that one job costs, most of it off the reply path. The job must print 3.
func (o opened) lifetime(ctx context.Context, template forkserver.Template, code string, restored bool) (err error) {
	made, err := o.Create(ctx, o.specOf(template))
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, made.Destroy()) }()
	client, err := agentclient.Connect(ctx, made.Dial)
	if err != nil {
		return err
	}
	defer client.Close()
	if err := cmp.Or(client.Prepare(ctx, template), made.Meter().Limit(ctx, schema.DefaultLimits())); err != nil {
		return err
	}
	process, err := client.Start(ctx, &pb.Program{Language: string(schema.Python)}, code, nil)
	if err != nil {
		return err
	}
	var printed transcript
	if _, err := process.Wait(ctx, &printed); err != nil || printed.stdout.String() != "3\n" || made.(*box).copied != restored {
		return errors.Join(fmt.Errorf("printed %q, or was made the wrong way", printed.stdout.String()+printed.stderr.String()), err)
	}
	return nil
}

func hostCPU(b *testing.B) (seconds float64) {
	host, err := procfs.NewDefaultFS()
	check(b, err)
	stat, err := host.Stat()
	check(b, err)
	return stat.CPUTotal.User + stat.CPUTotal.Nice + stat.CPUTotal.System + stat.CPUTotal.IRQ + stat.CPUTotal.SoftIRQ
}
