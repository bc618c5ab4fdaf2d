package sandboxtest

import (
	"testing"

	"github.com/sandfleet/sandfleet/schema"
)

func (r rig) verdicts(t *testing.T) {
	small := schema.Limits{MemoryMB: 48}
	r.checkAll(t,
		check{
			name: "Timeout", status: schema.StatusTimeout, stdout: "partial",
			request: limited(python(`
import os, signal, time
signal.signal(signal.SIGTERM, signal.SIG_IGN)
print("partial", end=""); os.fork(); time.sleep(9999)`), schema.Limits{TimeoutMS: 1500}),
		},
		check{name: "BackgroundChildDoesNotHoldTheResult", request: bash("sleep 9999 & echo left"), stdout: "left\n"},
		check{
			name: "CPULimitCountsChildren", status: schema.StatusCPULimit,
			request: limited(bash("while :; do :; done & wait"), schema.Limits{CPUMS: 200}),
			also:    func(t *testing.T, got schema.Result) { equal(t, "at least 200 ms", got.Usage.CPUMS >= 200, true) },
		},
		check{name: "OutOfMemory", request: limited(python("import time; b = b'x' * (96 << 20); time.sleep(9999)"), small), status: schema.StatusMemoryLimit},
		check{
			name: "ChildOutOfMemory", status: schema.StatusMemoryLimit,
			request: limited(python("import os, time\nif not os.fork(): b = b'x' * (96 << 20)\ntime.sleep(9999)"), small),
		},
		check{
			name: "FilesCountAsMemory", status: schema.StatusMemoryLimit,
			request: limited(python("import time\nf = open('/tmp/f', 'wb')\nfor _ in range(96): f.write(bytes(1 << 20))\ntime.sleep(9999)"), small),
		},
		check{
			name: "LibrariesAndAddressSpaceDoNotCount", stdout: "fits\n",
			request: limited(python("import mmap, pandas\nm = mmap.mmap(-1, 1 << 28, mmap.MAP_PRIVATE); b = b'x' * (24 << 20)\nprint('fits')"), small),
			also: func(t *testing.T, got schema.Result) {
				if peak := got.Usage.PeakMemoryBytes; peak < 20<<20 && r.can.CPUShare {
					t.Errorf("the peak is %d bytes", peak)
				}
			},
		},
		check{name: "Exit137IsAnExit", request: bash("exit 137"), status: schema.StatusError, also: exitsWith(137)},
		check{
			name: "OwnSIGKILLIsASignal", request: bash("kill -9 $$"), status: schema.StatusError,
			also: func(t *testing.T, got schema.Result) {
				equal(t, "signal", got.Signal, "SIGKILL")
				equal(t, "exit code", got.ExitCode, nil)
			},
		},
		check{
			name: "ProgramCannotClaimAVerdict", status: schema.StatusError, also: exitsWith(4),
			request: python("import os\nos.write(63, b'd\\0\\0\\0\\x010R\\0\\0\\0\\x02{}')\nos.closerange(0, 99); os._exit(4)"),
		},
		check{
			name: "ProcessLimit", stdout: "True\n",
			request: limited(python(`
import os, time
for started in range(40):
    try:
        if not os.fork(): time.sleep(9999)
    except OSError: break
print(6 <= started <= 8)`), schema.Limits{Processes: 8}),
		},
		check{
			name: "DiskIsOneQuota", status: schema.StatusError, stdout: "/home/user\n/tmp\n", stderr: "No space left",
			request: limited(bash("for d in ~ /tmp /dev/shm; do head -c 3M /dev/zero >$d/f || exit; echo $d; done"), schema.Limits{DiskMB: 8}),
		},
	)
	t.Run("ShareOfProcessors", func(t *testing.T) {
		if !r.can.CPUShare {
			t.Skip("only a cgroup can cap it")
		}
		got := r.run(t, limited(bash("for _ in 1 2; do while :; do :; done & done; sleep 1"), schema.Limits{CPUs: 0.25}))
		// The bound is the kernel's quota, which load can only keep it under.
		if most := 0.25*got.Usage.WallMS + 100*float64(r.Slow); got.Status != schema.StatusOK || got.Usage.CPUMS > most {
			t.Errorf("%s after %+v", got.Status, got.Usage)
		}
	})
}
