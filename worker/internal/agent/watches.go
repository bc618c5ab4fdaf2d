package agent

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/sandfleet/sandfleet/schema"
	pb "github.com/sandfleet/sandfleet/worker/internal/agentproto"
)

const mostWatches = 32

var errNoWatch = schema.Errorf(schema.CodeNotFound, "the session has no such watch; it was deleted, or the session has lost its memory")

func (a *Agent) watch(request *pb.Watch) error {
	if request.Root && !a.AllowRoot {
		return errNoRoot
	}
	w := &watch{files: a.files.as(request.Root), recursive: request.Recursive, changed: make(chan struct{})}
	if err := w.begin(string(request.Path)); err != nil {
		return err
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	if len(a.watches) >= mostWatches {
		w.suspend()
		return schema.Errorf(schema.CodeConflict, "a session has at most %d watches; delete one", mostWatches)
	}
	a.watches[request.Id] = w
	return nil
}

func (a *Agent) changes(ctx context.Context, request *pb.Read) (*pb.Frame, error) {
	for limit := time.After(time.Duration(request.WaitNanos)); ; {
		a.mu.Lock()
		w := a.watches[request.Id]
		a.mu.Unlock()
		if w == nil {
			return nil, errNoWatch
		}
		found, more := w.take(request)
		if len(found.Changes) == 0 && !found.Missed {
			select {
			case <-more:
				continue
			case <-limit:
			case <-ctx.Done():
			}
		}
		return &pb.Frame{Body: &pb.Frame_Changes{Changes: found}}, nil
	}
}

func (a *Agent) unwatch(id uint64) error {
	a.mu.Lock()
	w := a.watches[id]
	delete(a.watches, id)
	a.mu.Unlock()
	if w == nil {
		return errNoWatch
	}
	w.suspend()
	return nil
}

func (a *Agent) suspendWatches(suspended bool) {
	a.mu.Lock()
	all := slices.Collect(maps.Values(a.watches))
	a.mu.Unlock()
	for _, w := range all {
		if suspended {
			w.suspend()
		} else {
			w.resume()
		}
	}
}
