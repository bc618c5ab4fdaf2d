package vminit

import (
	"context"
	"fmt"
	"io"

	"github.com/hashicorp/go-hclog"

	"github.com/sandfleet/sandfleet/worker/internal/forkserver"
	"github.com/sandfleet/sandfleet/worker/internal/languages"
	"github.com/sandfleet/sandfleet/worker/internal/namespaces"
	"github.com/sandfleet/sandfleet/worker/internal/sandbox"
)

var templates = []forkserver.Template{forkserver.Plain, forkserver.Data}

// guest is a VM from inside. The host holds the deadlines, and the VM's end frees everything.
type guest struct {
	host  *namespaces.Host
	image *sandbox.Image
	plain map[forkserver.Template]*namespaces.Plain

	faultsWhenSaved int64
}

// prepare builds a plain sandbox for each template, as the process tier does, with
// an interpreter waiting in it. A copy of the VM uses one at most and leaves the rest
// asleep; forking after the restore would cost every copy the time and the pages.
func prepare(runtime languages.Runtime) (*guest, error) {
	ctx := context.Background()
	log := hclog.New(&hclog.LoggerOptions{Name: "sandfleet-init", Level: hclog.Warn, DisableTime: true})
	g := &guest{
		host:  namespaces.Open(namespaces.Config{Name: "sandbox", Device: diskDevice, FetchAhead: true, Log: log}),
		image: &sandbox.Image{Layers: []string{imageDir}, Runtime: runtime},
		plain: map[forkserver.Template]*namespaces.Plain{},
	}
	if withheld := g.host.Warnings(); len(withheld) > 0 {
		return nil, fmt.Errorf("the guest kernel lacks what a sandbox needs: %q", withheld)
	}
	if !runtime.Forks() {
		return g, nil
	}
	if err := g.rehearse(ctx); err != nil {
		return nil, err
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

type acceptFunc func() (io.ReadWriteCloser, error)

// once serves the next connection. After a failure that stays open, or the host would end the VM before it had said why.
func (accept acceptFunc) once(serve func(io.ReadWriter) error) error {
	conn, err := accept()
	if err == nil {
		err = serve(conn)
	}
	if err != nil {
		return err
	}
	return conn.Close()
}

func (g *guest) serve(accept acceptFunc) error {
	box, err := g.wake(accept)
	for err == nil {
		var conn io.ReadWriteCloser
		if conn, err = accept(); err == nil {
			go g.route(conn, box)
		}
	}
	return err
}

// wake returns the sandbox that the host asks for.
func (g *guest) wake(accept acceptFunc) (box namespaces.Sandbox, err error) {
	var spec sandbox.Spec
	err = accept.once(func(conn io.ReadWriter) error {
		return answerWake(conn, reseed, setClock, func(asked sandbox.Spec, files bool) (err error) {
			spec, spec.Image = asked, g.image
			if plain := g.plain[spec.Template]; plain != nil && !spec.Disk {
				box = plain
			} else if !files {
				box, err = g.host.Create(context.Background(), spec)
			}
			return err
		})
	})
	if err != nil || box != nil {
		return box, err
	}
	err = accept.once(func(conn io.ReadWriter) error {
		return answerImport(conn, func(files io.Reader) (err error) {
			box, err = g.host.CreateFrom(context.Background(), spec, files)
			return err
		})
	})
	return box, err
}
