package dispatcher

import (
	"context"
	"encoding/json"
	"strings"
	"sync"
	"time"

	"github.com/sandfleet/sandfleet/internal/queue"
	"github.com/sandfleet/sandfleet/internal/wire"
	"github.com/sandfleet/sandfleet/schema"
)

// maxLogBytes is how much of the end of a build's log is kept.
const maxLogBytes = 96 << 10

// buildLog collects the end of a log.
type buildLog struct {
	began time.Time

	mu        sync.Mutex
	tail      []byte
	truncated bool
}

func (l *buildLog) add(e schema.Event) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.tail = append(l.tail, e.Text...); len(l.tail) > 2*maxLogBytes {
		l.tail, l.truncated = append([]byte{}, l.tail[len(l.tail)-maxLogBytes:]...), true
	}
}

// encode returns a head of JSON and the log as it is, which escaping would make several times as long.
func (l *buildLog) encode(head schema.BuildLog) []byte {
	l.mu.Lock()
	defer l.mu.Unlock()
	head.StartedAt, head.EndedAt, head.Truncated = l.began.UTC(), time.Now().UTC(), l.truncated || len(l.tail) > maxLogBytes
	line, _ := wire.Marshal(head)
	return append(line, l.tail[max(len(l.tail)-maxLogBytes, 0):]...)
}

func decodeBuildLog(stored []byte) (log schema.BuildLog) {
	head, text, _ := strings.Cut(string(stored), "\n")
	_ = json.Unmarshal([]byte(head), &log) // There may be none.
	log.Log = strings.ToValidUTF8(text, "\uFFFD")
	return log
}

func failedBuildKey(name string) string { return "failed build " + name }

// keepLog keeps that of an image for as long as the image has the name, and that of a failure for a day.
func (t tenant) keepLog(ctx context.Context, req schema.ImageRequest, log *buildLog, made queue.Entry, failure error) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), queue.Lease)
	defer cancel()
	var err error
	switch logs := req.Dockerfile != "" || req.Registry != ""; {
	case failure != nil && logs:
		message := failure.Error()
		stored := log.encode(schema.BuildLog{Status: schema.StatusError, Error: message[:min(len(message), 8<<10)]})
		err = t.d.space.admit(ctx, len(stored), func() error { return t.d.queue.Notes.Put(ctx, t.Name(), failedBuildKey(req.Name), stored) })
	case logs:
		err = t.d.queue.Catalogue.PutLog(ctx, made.Owner, req.Name, log.encode(schema.BuildLog{Status: schema.StatusOK, Digest: made.Digest}))
	case failure == nil:
		err = t.d.queue.Catalogue.PutLog(ctx, made.Owner, req.Name, nil)
	}
	if err != nil {
		t.d.log.Warn("could not keep the log of a build", "tenant", t.Name(), "image", req.Name, "error", err)
	}
}

func (t tenant) BuildLog(ctx context.Context, name string) (schema.BuildLog, error) {
	return serve(ctx, t, "build_log", func(ctx context.Context) (log schema.BuildLog, _ error) {
		names, err := t.d.names(ctx)
		if err != nil {
			return log, err
		}
		name = schema.ImageName(name)
		entry, named := names.find(name, t.Name(), t.owner())
		if named {
			stored, err := t.d.queue.Catalogue.Log(ctx, entry.Owner, name)
			if err != nil {
				return log, err
			}
			// An earlier release replaces an image and leaves the log.
			if made := decodeBuildLog(stored); made.Digest == entry.Digest {
				log = made
			}
		}
		stored, err := t.d.queue.Notes.Get(ctx, t.Name(), failedBuildKey(name))
		if failed := decodeBuildLog(stored); failed.EndedAt.After(entry.CreatedAt) {
			log = failed
		}
		if log.Name, log.Tenant = name, t.Name(); err == nil && log.Status == "" {
			err = schema.Errorf(schema.CodeNotFound, "there is no log of a build of %.140q; a pushed image has none, and that of a failed build lasts a day", name)
		}
		return log, err
	})
}
