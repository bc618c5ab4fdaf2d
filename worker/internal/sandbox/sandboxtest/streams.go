package sandboxtest

import (
	"bytes"
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/sandfleet/sandfleet/schema"
	"github.com/sandfleet/sandfleet/worker/internal/engine"
)

func (r rig) streams(t *testing.T) {
	large := strings.Repeat("0123456789abcde\n", 1<<16)
	r.checkAll(t,
		check{
			name: "ExactBytes", stdout: "\x00\r\n\uFFFD",
			request: schema.Request{Code: "import os; os.write(1, os.read(0, 9))", StdinBytes: []byte("\x00\r\n\xfe")},
			also:    func(t *testing.T, got schema.Result) { equal(t, "bytes", string(got.StdoutBytes), "\x00\r\n\xfe") },
		},
		check{name: "LargeInputAndOutput", request: schema.Request{Language: schema.Bash, Code: "cat", Stdin: large}, stdout: large},
		check{name: "NodeLosesNothingAtExit", request: javascript("process.stdout.write('0123456789abcde\\n'.repeat(1 << 16)); process.exit()"), stdout: large},
		check{name: "InputNeedNotBeRead", request: schema.Request{Code: "print(input())", Stdin: large}, stdout: large[:16]},
		check{
			name: "CapKeepsHeadAndTail", request: limited(python("print('a' + '€' * 99999 + 'z')"), schema.Limits{OutputBytes: 12}),
			stdout: "a€€z\n",
			also:   func(t *testing.T, got schema.Result) { equal(t, "dropped", got.StdoutDroppedBytes, 3*99997) },
		},
	)

	t.Run("EventsArriveWhileItRunsAndCancelEndsIt", func(t *testing.T) {
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		var streamed string
		result := r.runJob(ctx, t, engine.Job{
			Request: python("import os, time\nfor byte in 'é!'.encode(): os.write(1, bytes([byte])); time.sleep(.05)\ntime.sleep(9999)"),
			Emit: func(event schema.Event) {
				if streamed += event.Text; strings.HasSuffix(streamed, "!") {
					cancel()
				}
			},
		})
		check{status: schema.StatusCanceled, stdout: "é!"}.verify(t, result)
		equal(t, "streamed", streamed, "é!")
	})
}

func (r rig) files(t *testing.T) {
	r.checkAll(t,
		check{
			name: "InAndOut", stdout: "5\n",
			request: schema.Request{
				Files:   []schema.InputFile{{Path: "./in/a b.csv", Text: "n\n2\n3\n"}, {Path: "raw.bin", Bytes: []byte{0, 255}}},
				Collect: []string{"**/*.txt", "raw.bin", "absent"},
				Code: `
import os, pandas
print(pandas.read_csv("in/a b.csv").n.sum())
os.remove("in/a b.csv"); open("raw.bin", "ab").write(b"!")
os.symlink("/etc/passwd", "link.txt"); os.symlink("/etc", "etc"); os.mkfifo("pipe.txt"); open(".hidden.txt", "w")
unclosed = open("in/out.txt", "w"); unclosed.write("kept")
def holds_the_globals(): pass`,
			},
			also: func(t *testing.T, got schema.Result) {
				equal(t, "files", fmt.Sprintf("%q", got.Files), `[{"in/out.txt" "kept"} {"raw.bin" "\x00\xff!"}]`)
			},
		},
		check{
			name:    "TooLargeAFileIsNamed",
			request: schema.Request{Language: schema.Bash, Code: "truncate -s 70M big; echo x >small", Collect: []string{"big", "small"}},
			also: func(t *testing.T, got schema.Result) {
				equal(t, "omitted", fmt.Sprint(got.Omitted), "[files/big]")
				equal(t, "files", len(got.Files), 1)
			},
		},
		check{
			name: "InputOverTheDiskLimit", status: schema.StatusError, stderr: "disk_mb",
			request: schema.Request{Files: []schema.InputFile{{Path: "big", Bytes: bytes.Repeat([]byte{1}, 2<<20)}}, Limits: schema.Limits{DiskMB: 1}},
		},
	)
}
