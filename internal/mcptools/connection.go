package mcptools

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"golang.org/x/sync/singleflight"

	"github.com/sandfleet/sandfleet/internal/wire"
	"github.com/sandfleet/sandfleet/schema"
)

const (
	// connectionKey marks a session's metadata with the connection that made it.
	connectionKey = "mcp.connection"
	// idleTimeout leaves a person time to read an answer and ask again.
	idleTimeout = 30 * time.Minute
)

// Connection is one MCP client. It gets a sandbox at its first call, and holds
// no state itself: the fleet knows which session is whose.
type Connection struct {
	Fleet Fleet
	// ID must be the same for all calls of the client, and for nobody else's.
	ID string
	// Sandbox describes the session to create.
	Sandbox schema.SessionRequest
}

var (
	// opening lets a connection's parallel calls share one new sandbox.
	opening singleflight.Group
	// recent maps connections to their sessions, since a search asks every worker.
	recent sync.Map
)

// target is the argument that all tools share.
type target struct {
	SessionID string `json:"session_id,omitempty" jsonschema:"The sandbox to use, if you were given its id. Leave out to use this connection's own."`
}

func (t target) sessionID() string { return t.SessionID }

// actor is the argument of the tools that work inside the sandbox.
type actor struct {
	User schema.User `json:"user,omitempty" jsonschema:"user (the default), or root to install packages and change system files. Root may be refused."`
}

// opened is the sandbox that a call works in.
type opened struct {
	id    string
	fresh bool
}

// inSandbox makes a tool of a function that needs a session.
func inSandbox[In interface{ sessionID() string }](
	c *Connection, use func(ctx context.Context, fleet Fleet, id string, in In) (*mcp.CallToolResult, error),
) mcp.ToolHandlerFor[In, any] {
	return func(ctx context.Context, _ *mcp.CallToolRequest, in In) (*mcp.CallToolResult, any, error) {
		box, err := c.open(ctx, in.sessionID())
		if err != nil {
			return nil, nil, fmt.Errorf("no sandbox could be started: %w", err)
		}
		result, err := use(ctx, c.Fleet, box.id, in)
		if wire.HasCode(err, schema.CodeSessionLost) {
			err = errors.New("the sandbox is gone, with its variables and files; call again without session_id to get an empty one")
		}
		if err != nil {
			result = &mcp.CallToolResult{}
			result.SetError(err)
		}
		if box.fresh {
			// This also tells a model whose last sandbox timed out.
			result.Content = append(result.Content, textContent("[This call started a new, empty sandbox. Its session_id is "+box.id+".]"))
		}
		return result, nil, nil
	}
}

func (c *Connection) open(ctx context.Context, id string) (opened, error) {
	if id != "" {
		return opened{id: id}, nil
	}
	box, err, _ := opening.Do(c.ID, func() (any, error) {
		if id, ok := recent.Load(c.ID); ok {
			if _, err := c.Fleet.GetSession(ctx, id.(string)); err == nil {
				return opened{id: id.(string)}, nil
			}
		}
		box, err := c.findOrCreate(ctx)
		if key := c.ID; err == nil {
			recent.Store(key, box.id)
			time.AfterFunc(idleTimeout, func() { recent.Delete(key) })
		}
		return box, err
	})
	return box.(opened), err
}

func (c *Connection) findOrCreate(ctx context.Context) (opened, error) {
	own, err := c.sessions(ctx)
	if err != nil {
		return opened{}, err
	}
	if len(own) > 0 {
		return opened{id: own[0].ID}, nil
	}
	req := c.Sandbox
	req.Metadata = map[string]string{connectionKey: c.ID}
	req.IdleTimeoutMS = idleTimeout.Milliseconds()
	created, err := c.Fleet.CreateSession(ctx, req)
	return opened{id: created.ID, fresh: true}, err
}

// sessions returns the connection's sessions, oldest first. There are several
// only if its first calls raced through different dispatchers.
func (c *Connection) sessions(ctx context.Context) ([]schema.Session, error) {
	all, err := c.Fleet.ListSessions(ctx)
	own := slices.DeleteFunc(all, func(s schema.Session) bool { return s.Metadata[connectionKey] != c.ID })
	slices.SortFunc(own, func(a, b schema.Session) int {
		return cmp.Or(a.CreatedAt.Compare(b.CreatedAt), cmp.Compare(a.ID, b.ID))
	})
	return own, err
}

// Close destroys the connection's sandbox, if it has one, and deletes its snapshots.
func (c *Connection) Close(ctx context.Context) error {
	return errors.Join(c.destroyOwn(ctx), c.deleteSnapshots(ctx))
}

func (c *Connection) destroyOwn(ctx context.Context) error {
	own, err := c.sessions(ctx)
	for _, s := range own {
		err = errors.Join(err, c.destroy(ctx, s.ID))
	}
	return err
}

func (c *Connection) destroy(ctx context.Context, id string) error {
	if err := c.Fleet.DeleteSession(ctx, id); !wire.HasCode(err, schema.CodeSessionLost) {
		return err
	}
	return nil
}

func (c *Connection) reset(ctx context.Context, _ *mcp.CallToolRequest, in target) (*mcp.CallToolResult, any, error) {
	done := textResult("The sandbox was destroyed. The next call without session_id gets an empty one.")
	if in.SessionID != "" {
		return done, nil, c.destroy(ctx, in.SessionID)
	}
	return done, nil, c.destroyOwn(ctx)
}
