package sandboxtest

import (
	"fmt"
	"io"
	"strings"
	"testing"

	"github.com/sandfleet/sandfleet/schema"
)

func withDisk(req schema.Request) schema.Request {
	req.Disk = true
	return req
}

func asRoot(req schema.Request) schema.Request {
	req.User = schema.Root
	return req
}

func command(argv ...string) schema.Request { return schema.Request{Command: argv} }

func (r rig) starts(t *testing.T) {
	script := schema.InputFile{Path: "bin/run", Text: "#!/bin/sh\necho \"$PWD\" \"$@\"; cat\n", Mode: "0755"}
	inBin := schema.Request{Command: []string{"./run", "a b"}, Args: []string{"c"}, Cwd: "bin", Stdin: "in", Files: []schema.InputFile{script}}
	r.checkAll(t,
		check{name: "CommandInAFolder", request: inBin, stdout: "/home/user/bin a b c\nin"},
		check{name: "LikewiseAsRoot", request: asRoot(inBin), stdout: "/home/user/bin a b c\nin"},
		check{name: "MissingCommand", request: command("absent"), status: schema.StatusError, stderr: "absent: No such file or directory\n", also: exitsWith(127)},
		check{name: "MissingFolder", request: schema.Request{Code: "pass", Cwd: "/absent"}, status: schema.StatusError, stderr: `the working folder "/absent"`},
		check{name: "PythonElsewhereFindsItsModules", stdout: "/tmp 7\n", request: schema.Request{
			Code: "import lib, os; print(os.getcwd(), lib.N)", Cwd: "/tmp", Files: []schema.InputFile{{Path: "lib.py", Text: "N = 7"}},
		}},
		check{name: "JavaScriptImports", stdout: "b.txt 3 true\n", request: schema.Request{
			Language: schema.JavaScript, Files: []schema.InputFile{{Path: "lib.js", Text: "export const n = 3;"}},
			Code: "import path from 'node:path';\nimport {n} from './lib.js';\nconsole.log(path.basename('a/b.txt'), await n, process.argv[1].endsWith('main.js'));",
		}},
	)
}

func (r rig) disks(t *testing.T) {
	t.Run("EachCaseHasANewOne", func(t *testing.T) {
		req := asRoot(bash("test ! -e /mark -a ! -e /var/tmp/mark && touch /mark /var/tmp/mark && cat"))
		req.Cases = []schema.Case{{Stdin: "a"}, {Stdin: "b"}}
		result := r.run(t, req)
		equal(t, "cases", fmt.Sprint(result.Status, " ", result.Cases[0].Stdout, result.Cases[1].Stdout), "ok ab")
	})
	r.checkAll(t,
		check{name: "WarmPythonWritesToIt", stdout: "True user\n", request: withDisk(python(`
import getpass, pandas, sys
pandas.Series([1]).to_csv("/var/tmp/one.csv")
print(bool(sys.modules["_sandfleet.preloaded"].get("matplotlib.pyplot")), getpass.getuser())`))},
		check{
			name: "OneQuota", status: schema.StatusError, stdout: "/home/user\n/var/tmp\n", stderr: "No space left",
			request: limited(withDisk(bash("for d in ~ /var/tmp /tmp; do head -c 3900K /dev/zero >$d/f || exit; echo $d; done")), schema.Limits{DiskMB: 8}),
		},
		check{
			name: "MemoryIsStillBounded", status: schema.StatusMemoryLimit,
			request: limited(withDisk(python("import time; b = b'x' * (96 << 20); time.sleep(9999)")), schema.Limits{MemoryMB: 48}),
		},
	)
	t.Run("FilesAreNotMemory", func(t *testing.T) {
		if !r.can.RealDisk {
			t.Skip("this worker's disks are in memory")
		}
		n := r.open(t, schema.SessionRequest{Limits: schema.Limits{MemoryMB: 256}})
		result := n.run(t, limited(bash("dd if=/dev/zero of=/workspace/big bs=1M count=1024 status=none && stat -c %s /workspace/big"), schema.Limits{TimeoutMS: 300_000}))
		check{stdout: "1073741824\n"}.verify(t, result)
		if peak := result.Usage.PeakMemoryBytes; peak > 192<<20 {
			t.Errorf("the peak is %d bytes", peak)
		}
	})
}

// sessionDisks runs in one session, in order.
func (r rig) sessionDisks(t *testing.T) {
	n, ctx := r.open(t, schema.SessionRequest{}), t.Context()
	root := n.As(schema.Root)
	t.Run("FileCallsHaveTheirUsersRights", func(t *testing.T) {
		_, err := root.Write(ctx, "/etc/new/secret", strings.NewReader("s"))
		must(t, err)
		check{stdout: "root root\n"}.verify(t, n.run(t, asRoot(bash("chmod 600 /etc/new/secret; echo $(stat -c %U /etc/new /etc/new/secret)"))))
		must(t, root.Read(ctx, "/etc/new/secret", 0, -1, io.Discard))
		equal(t, "a public file", strings.HasPrefix(n.read(t, "/etc/passwd"), "root:"), true)
		if !r.can.Owners {
			return
		}
		refused(t, "read", n.Read(ctx, "/etc/new/secret", 0, -1, io.Discard), schema.CodeForbidden)
		refused(t, "remove", n.Remove(ctx, "/etc/new/secret"), schema.CodeForbidden)
		_, err = root.Write(ctx, "roots", strings.NewReader("r"))
		must(t, err)
		for _, path := range []string{"/etc/mine", "roots"} {
			_, err = n.Write(ctx, path, strings.NewReader("x"))
			refused(t, "write "+path, err, schema.CodeForbidden)
		}
	})
	n.checkAll(t,
		check{name: "CellInAFolder", request: schema.Request{Code: "import os; print(os.getcwd())", Cwd: "/etc"}, stdout: "/etc\n"},
		check{name: "OnlyForThatCell", request: python("print(os.getcwd())"), stdout: "/home/user\n"},
		check{name: "CommandAsACell", request: command("echo", "$HOME"), stdout: "$HOME\n", also: keepsState(true)},
		check{name: "RootHasItsOwnInterpreter", request: asRoot(python("print('os' in globals()); import os; print(os.getuid())")), stdout: "False\n0\n"},
	)
	if r.can.Owners {
		n.checkAll(t,
			check{name: "ChangeAPreloadedModule", request: asRoot(python("import bisect; open(bisect.__file__, 'a').write('MARK = 1');"))},
			check{name: "ANewInterpreterSeesIt", request: schema.Request{Code: "import bisect; print(bisect.MARK)", Context: "new"}, stdout: "1\n"},
		)
	}
}
