package vminit

import (
	"context"
	"fmt"
	"io"

	"github.com/hashicorp/go-hclog"

	"github.com/sandfleet/sandfleet/schema"
	"github.com/sandfleet/sandfleet/worker/internal/agent"
	"github.com/sandfleet/sandfleet/worker/internal/forkserver"
	"github.com/sandfleet/sandfleet/worker/internal/languages"
	"github.com/sandfleet/sandfleet/worker/internal/namespaces"
	"github.com/sandfleet/sandfleet/worker/internal/sandbox"
)

// Destination is the first byte of a connection to a guest that is awake.
type Destination byte

// The destinations.
const (
	ToAgent Destination = 'a'
	ToMeter Destination = 'm'
)

var templates = []forkserver.Template{forkserver.Plain, forkserver.Data}

// guest is a VM from inside. The host holds the deadlines, and the VM's end frees everything.
type guest struct {
	host  *namespaces.Host
	image *sandbox.Image
	plain map[forkserver.Template]*namespaces.Plain
}

// prepare builds a plain sandbox for each template, as the process tier does, with
// an interpreter waiting in it. A copy of the VM uses one at most and leaves the rest
// asleep; forking after the restore would cost every copy the time and the pages.
func prepare(runtime languages.Runtime) (*guest, error) {
	ctx := context.Background()
	log := hclog.New(&hclog.LoggerOptions{Name: "sandfleet-init", Level: hclog.Warn, DisableTime: true})
	g := &guest{
		host:  namespaces.Open(namespaces.Config{Name: "sandbox", Device: diskDevice, Log: log}),
		image: &sandbox.Image{Layers: []string{imageDir}, Runtime: runtime},
		plain: map[forkserver.Template]*namespaces.Plain{},
	}
	if withheld := g.host.Warnings(); len(withheld) > 0 {
		return nil, fmt.Errorf("the guest kernel lacks what a sandbox needs: %q", withheld)
	}
	if !runtime.Has(schema.Python) {
		return g, nil
	}
	for _, template := range templates {
		plain, err := g.host.NewPlain(ctx, g.image)
		if err == nil {
			err = plain.Prepare(ctx, template)
		}
		if err != nil {
			return nil, err
		}
		g.plain[template] = plain
	}
	return g, nil
}

func (g *guest) serve(accept func() (io.ReadWriteCloser, error)) error {
	conn, err := accept()
	if err != nil {
		return err
	}
	var box namespaces.Sandbox
	err = answerWake(conn, reseed, setClock, func(spec sandbox.Spec) (err error) {
		if plain := g.plain[spec.Template]; plain != nil && !spec.Disk {
			box = plain
			return nil
		}
		spec.Image = g.image
		box, err = g.host.Create(context.Background(), spec)
		return err
	})
	if err == nil {
		err = conn.Close() // after a failure it stays open, or the host would end the VM before it had said why
	}
	for err == nil {
		if conn, err = accept(); err == nil {
			go route(conn, box)
		}
	}
	return err
}

func route(conn io.ReadWriteCloser, box namespaces.Sandbox) {
	defer conn.Close()
	to := make([]byte, 1)
	_, _ = io.ReadFull(conn, to)
	switch Destination(to[0]) {
	case ToAgent:
		box.Serve(conn)
	case ToMeter:
		agent.ServeMeter(conn, box.Controller())
	}
}
