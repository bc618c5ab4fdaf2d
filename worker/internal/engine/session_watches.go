package engine

import (
	"context"
	"path"
	"strconv"

	"github.com/sandfleet/sandfleet/schema"
	pb "github.com/sandfleet/sandfleet/worker/internal/agentproto"
)

// Watch implements session.Watches.
func (s *Session) Watch(ctx context.Context, req schema.WatchRequest) (schema.Watch, error) {
	s.box.changes.touch()
	watch := &pb.Watch{Path: []byte(req.Path), Recursive: req.Recursive, Root: req.User == schema.Root}
	err := s.box.agent.Watch(ctx, watch)
	return schema.Watch{ID: strconv.FormatUint(watch.Id, 36)}, s.explain(err)
}

// watchNumber returns, for a malformed id, one that no watch has.
func watchNumber(id string) uint64 {
	number, _ := strconv.ParseUint(id, 36, 64)
	return number
}

// Changes implements session.Watches.
func (s *Session) Changes(ctx context.Context, id string, from schema.Reading) (out schema.Changes, err error) {
	what := &pb.Read{Id: watchNumber(id), WaitNanos: int64(waitOf(from)), Unread: from.From == schema.Unread}
	if what.From, err = parsePlace(from.From); err != nil && !what.Unread {
		return out, err
	}
	found, err := s.box.agent.Changes(ctx, what)
	out = schema.Changes{Changes: []schema.Change{}, Next: strconv.FormatUint(found.GetNext(), 10), Missed: found.GetMissed()}
	for _, c := range found.GetChanges() {
		out.Changes = append(out.Changes, schema.Change{Type: schema.ChangeType(c.Type), Name: string(c.Name), Path: path.Join(string(found.Folder), string(c.Name))})
	}
	return out, s.explain(err)
}

// Unwatch implements session.Watches.
func (s *Session) Unwatch(ctx context.Context, id string) error {
	s.box.changes.touch()
	return s.explain(s.box.agent.Unwatch(ctx, watchNumber(id)))
}
