package sandboxtest

import (
	"testing"

	"github.com/sandfleet/sandfleet/internal/session"
	"github.com/sandfleet/sandfleet/schema"
	"github.com/sandfleet/sandfleet/worker/internal/engine"
)

// workDir tries an image that has a WORKDIR, and that nobody has vouched for.
func (r rig) workDir(t *testing.T) {
	image := *r.image
	image.Runtime.WorkDir, image.Runtime.Cold = "/tmp/work", true
	r.engine = engine.New(r.driver, &image, 1, r.log)
	t.Cleanup(r.engine.Close)
	n := r.open(t, schema.SessionRequest{})
	relative := bash("pwd")
	relative.Cwd = "sub"
	n.checkAll(t,
		check{name: "Missing", request: bash("pwd; mkdir sub; mkdir -m 0 /tmp/work"), stdout: "/home/user\n"},
		check{name: "Shut", request: bash("pwd; chmod 755 /tmp/work"), stdout: "/home/user\n"},
		check{name: "Cell", request: bash("pwd"), stdout: "/tmp/work\n"},
		check{name: "RelativeCwd", request: relative, stdout: "/home/user/sub\n"},
		check{
			name: "ColdContext", stdout: "/tmp/work True\n",
			request: python("import os; print(os.getcwd(), b'import serve' in open('/proc/self/cmdline', 'rb').read())"),
		},
	)
	pid, err := n.Start(t.Context(), session.Command{Argv: []string{"pwd"}})
	must(t, err)
	var output string
	_, err = n.Attach(t.Context(), pid, func(event schema.Event) { output += event.Text })
	must(t, err)
	equal(t, "a command's folder", output, "/tmp/work\n")

	job := python("import os; print(os.getcwd(), open('/proc/self/cmdline').read().split('\\0')[1])")
	job.Disk = true
	check{stdout: "/home/user main.py\n"}.verify(t, r.run(t, job))
}
