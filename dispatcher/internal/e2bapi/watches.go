package e2bapi

import (
	"context"
	"strings"

	"connectrpc.com/connect"

	"github.com/sandfleet/sandfleet/schema"
)

// withEntries ends the id of a watcher whose events describe their files.
const withEntries = "+entries"

var errMissed = schema.Errorf(schema.CodeTooLarge, "the watch has missed changes, since there were too many; list the folder again")

type watchRequest struct {
	Path      string `json:"path"`
	Recursive bool   `json:"recursive"`
	Entries   bool   `json:"includeEntry"`
}

type watcher struct {
	ID string `json:"watcherId"`
}

type fileEvent struct {
	Name  string `json:"name"`
	Type  string `json:"type"`
	Entry *entry `json:"entry,omitempty"`
}

type fileEvents struct {
	Events []fileEvent `json:"events,omitempty"`
}

func createWatcher(ctx context.Context, box sandbox, req watchRequest) (watcher, error) {
	watch, err := box.Watch(ctx, schema.WatchRequest{Path: resolve(req.Path), Recursive: req.Recursive, User: box.user})
	if req.Entries {
		watch.ID += withEntries
	}
	return watcher(watch), err
}

func removeWatcher(ctx context.Context, box sandbox, w watcher) (empty, error) {
	return empty{}, box.Unwatch(ctx, strings.TrimSuffix(w.ID, withEntries))
}

func getWatcherEvents(ctx context.Context, box sandbox, w watcher) (fileEvents, error) {
	events, _, err := w.read(ctx, box, schema.Reading{From: schema.Unread})
	return fileEvents{events}, err
}

func (w watcher) read(ctx context.Context, box sandbox, from schema.Reading) (events []fileEvent, next string, err error) {
	id, entries := strings.CutSuffix(w.ID, withEntries)
	found, err := box.Changes(ctx, id, from)
	if found.Missed {
		return nil, "", errMissed
	}
	for _, change := range found.Changes {
		event := fileEvent{Name: change.Name, Type: "EVENT_TYPE_" + strings.ToUpper(string(change.Type))}
		if entries && change.Type != schema.ChangeRemove && change.Type != schema.ChangeRename {
			if now, err := stat(ctx, box, pathRequest{Path: change.Path}); err == nil { // It may have gone since.
				event.Entry = &now.Entry
			}
		}
		events = append(events, event)
	}
	return events, found.Next, err
}

// watchDir has a watcher for as long as its caller listens.
func watchDir(ctx context.Context, box sandbox, req watchRequest, stream *connect.ServerStream[map[string]any]) error {
	w, err := createWatcher(ctx, box, req)
	if err != nil {
		return err
	}
	defer func() {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), killTimeout)
		defer cancel()
		_ = box.ifRunning.Unwatch(ctx, strings.TrimSuffix(w.ID, withEntries)) // Else it ends with the sandbox.
	}()
	// A send fails only when the caller has gone, which also ends ctx.
	send := func(kind string, event any) { _ = stream.Send(&map[string]any{kind: event}) }
	send("start", empty{})
	for place := (schema.Reading{WaitMS: schema.MaxWaitMS}); ; {
		var events []fileEvent
		if events, place.From, err = w.read(ctx, box, place); err != nil {
			return err
		}
		for _, event := range events {
			send("filesystem", event)
		}
		if len(events) == 0 {
			send("keepalive", empty{})
		}
	}
}
