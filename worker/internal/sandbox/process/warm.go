package process

import (
	"cmp"
	"context"
	"os"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/sandfleet/sandfleet/internal/language"
	"github.com/sandfleet/sandfleet/schema"
	"github.com/sandfleet/sandfleet/vmimages"
	"github.com/sandfleet/sandfleet/worker/internal/sandbox"
)

const warmUpTimeout = 10 * time.Minute

// addWarmUps has each of the host's toolchains warmed up at its first use, into a
// folder that sandboxes see. Without that folder, they work cold.
func addWarmUps(image *sandbox.Image, tools map[schema.Language]string, log hclog.Logger) {
	log = cmp.Or(log, hclog.NewNullLogger())
	store, err := vmimages.OpenStore()
	if err == nil {
		err = os.MkdirAll(store.HostWarmRoot(), 0o755)
	}
	if err == nil {
		err = os.Chmod(store.HostWarmRoot(), 0o755)
	}
	if err != nil {
		log.Warn("the host's compilers will run with no warm-up", "error", err)
		return
	}
	type warmUp struct {
		done   chan struct{}
		folder string
	}
	var started sync.Map
	image.Extra = append(image.Extra, sandbox.Mount{Source: store.HostWarmRoot(), Target: language.WarmRoot})
	image.WarmUpHost = func(ctx context.Context, d language.Definition) string {
		entry, known := started.LoadOrStore(d.WarmName(), &warmUp{done: make(chan struct{})})
		w := entry.(*warmUp)
		if !known {
			go func() { // It serves later jobs too, so it outlasts this one.
				defer close(w.done)
				ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), warmUpTimeout)
				defer cancel()
				var err error
				if w.folder, err = store.WarmHost(ctx, d, tools[schema.Language(d.Name)]); err != nil {
					log.Warn("a compiler will run with no warm-up", "language", d.Name, "error", err)
				}
			}()
		}
		select {
		case <-w.done:
			return w.folder
		case <-ctx.Done():
			return ""
		}
	}
}
