package proc

import (
	"fmt"
	"hash/fnv"
	"io"
	"os"
	"strings"
)

// Activity returns two hashes that stay the same while no program of a sandbox does anything.
// The first covers what each has read and written, and the second how each has been scheduled.
func Activity(root string) (transfers, runs uint64) {
	transferred, ran := fnv.New64a(), fnv.New64a()
	for _, task := range Tasks(root) {
		dir := fmt.Sprint(root, "/proc/", task.PID)
		fmt.Fprintln(transferred, task.PID)
		copyLines(transferred, dir+"/io", "char:")
		fmt.Fprintln(ran, task.CPU)
		threads, _ := os.ReadDir(dir + "/task")
		for _, thread := range threads {
			copyLines(ran, dir+"/task/"+thread.Name()+"/status", "ctxt_switches:")
		}
	}
	return transferred.Sum64(), ran.Sum64()
}

func copyLines(to io.Writer, file, containing string) {
	text, _ := os.ReadFile(file) // the process may have ended
	for line := range strings.Lines(string(text)) {
		if strings.Contains(line, containing) {
			_, _ = io.WriteString(to, line)
		}
	}
}
