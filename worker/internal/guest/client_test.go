package guest

import (
	"bytes"
	"io"
	"net"
	"testing"

	"github.com/hashicorp/yamux"
	"go.uber.org/goleak"

	"github.com/sandfleet/sandfleet/schema"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m, goleak.IgnoreAnyFunction("os/signal.loop")) }

// scripted returns a client whose guest answers every call with the same bytes.
func scripted(t *testing.T, answer []byte) *Client {
	ours, theirs := net.Pipe()
	server, _ := yamux.Server(theirs, muxConfig())
	go func() {
		for {
			stream, err := server.Accept()
			if err != nil {
				return
			}
			_, _ = stream.Write(answer)
			_ = stream.Close()
		}
	}()
	client, _ := NewClient(ours)
	t.Cleanup(client.Close)
	return client
}

type counter struct{ bytes int }

func (c *counter) Stdout(data []byte)         { c.bytes += len(data) }
func (c *counter) Stderr(data []byte)         { c.bytes += len(data) }
func (c *counter) Output(data []byte, _ bool) { c.bytes += len(data) }
func (c *counter) Exception(schema.Exception) {}

func frames(pairs ...string) (all []byte) {
	for _, pair := range pairs {
		all = appendFrame(all, kind(pair[0]), []byte(pair[1:]))
	}
	return all
}

// Whatever a guest sends, the client returns, and passes on no more than it got or asked for.
func FuzzClient(f *testing.F) {
	f.Add(frames("S2", "1out", "Xa\x00b\x00c", "O{}", `R{"code":1}`))
	f.Add(frames(`N{"path":"a","fits":true}`, "D0123456789", "E", "Rnull"))
	f.Add(frames(`F{"code":"not_found","message":"no"}`))
	f.Add([]byte("1\xff\xff\xff\xff"))
	f.Fuzz(func(t *testing.T, answer []byte) {
		client, sink := scripted(t, answer), &counter{}
		if process, err := client.Start(t.Context(), Program{}, "", nil); err == nil {
			_, _ = process.Wait(sink)
		}
		const room = 8
		collected := 0
		_ = client.Collect(t.Context(), nil, room, func(file schema.File) { collected += len(file.Bytes) }, func(string) {})
		_, _ = client.List(t.Context(), "")
		if sink.bytes > len(answer) || collected > room {
			t.Errorf("passed on %d bytes of output and %d of files", sink.bytes, collected)
		}
	})
}

func FuzzBlob(f *testing.F) {
	f.Add([]byte("content"), 3)
	f.Add(make([]byte, chunkBytes+1), 0)
	f.Fuzz(func(t *testing.T, content []byte, cut int) {
		var wire bytes.Buffer
		if err := writeBlob(&wire, bytes.NewReader(content)); err != nil {
			t.Fatal(err)
		}
		whole := cut <= 0 || cut > wire.Len()
		if !whole {
			wire.Truncate(wire.Len() - cut)
		}
		got, err := io.ReadAll(&blobReader{r: &wire})
		if whole != (err == nil) || whole && !bytes.Equal(got, content) {
			t.Errorf("cut %d: read %d of %d bytes, with error %v", cut, len(got), len(content), err)
		}
	})
}

// A program picks its own name, and must not be able to pose as another's child with it.
func FuzzParseTask(f *testing.F) {
	f.Add("x) Z 1 1 1 (")
	f.Fuzz(func(t *testing.T, name string) {
		task, ok := parseTask(9, "9 ("+name+") S 3 4 5 0 -1 0 0 0 0 0 1 2 3 4 20 0 1 0 7\n")
		if want := (Task{PID: 9, Parent: 3, Group: 4, Session: 5, CPU: 10 * tick}); !ok || task != want {
			t.Errorf("got %+v", task)
		}
	})
}
