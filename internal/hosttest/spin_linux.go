package hosttest

import (
	"os/exec"
	"sync"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"
)

// Spin loads the host with programs that compute, on these processors if any
// are given. They end with stop, with the test, or after two minutes.
func Spin(t testing.TB, count int, processors ...int) (stop func()) {
	t.Helper()
	var spinners []*exec.Cmd
	stop = sync.OnceFunc(func() {
		for _, spinner := range spinners {
			_ = spinner.Process.Kill()
		}
		for _, spinner := range spinners {
			_ = spinner.Wait()
		}
	})
	t.Cleanup(stop)
	var only unix.CPUSet
	for _, processor := range processors {
		only.Set(processor)
	}
	for range count {
		spinner := exec.Command("bash", "-c", "while ((SECONDS < 120)); do :; done")
		// Some kernels give each session one share, however many processes it has.
		spinner.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
		err := spinner.Start()
		if err == nil {
			if spinners = append(spinners, spinner); len(processors) > 0 {
				err = unix.SchedSetaffinity(spinner.Process.Pid, &only)
			}
		}
		if err != nil {
			t.Fatal(err)
		}
	}
	return stop
}
