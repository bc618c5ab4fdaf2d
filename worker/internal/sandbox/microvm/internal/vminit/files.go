package vminit

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http/httputil"

	"github.com/sandfleet/sandfleet/internal/snapshot"
	"github.com/sandfleet/sandfleet/schema"
	"github.com/sandfleet/sandfleet/worker/internal/layer"
)

const (
	pieceBytes       = 256 << 10
	mostOutcomeBytes = 16 << 10
)

// Export has the guest send all that its sandbox has changed, which index puts in a part. conn is a new connection.
func Export(ctx context.Context, conn io.ReadWriter, index *layer.Index, to snapshot.PartWriter, diskMB int64) error {
	if err := toExport.Send(conn); err != nil {
		return err
	}
	return index.Receive(ctx, conn, to, layer.MostBytes(diskMB))
}

// outcome is the guest's answer to Import. It is empty if the sandbox was made.
type outcome struct {
	// Refusal is the Message, and Field the Field, of a *schema.Error.
	Refusal, Field string
	Failure        string
}

// Import sends a layer to a guest that was woken to expect one, and returns once
// the sandbox has been made from it. conn is the connection after that of Wake.
func Import(conn io.ReadWriter, files io.Reader) error {
	// A connection cannot be half closed, so the layer needs an end of its own.
	pieces := httputil.NewChunkedWriter(conn)
	if _, err := io.CopyBuffer(pieces, struct{ io.Reader }{files}, make([]byte, pieceBytes)); err != nil {
		return err
	}
	if err := pieces.Close(); err != nil {
		return err
	}
	var got outcome
	if err := json.NewDecoder(io.LimitReader(conn, mostOutcomeBytes)).Decode(&got); err != nil {
		return fmt.Errorf("read the guest's answer: %w", err)
	}
	switch {
	case got.Refusal != "":
		return &schema.Error{Code: schema.CodeInvalidRequest, Message: got.Refusal, Field: got.Field}
	case got.Failure != "":
		return fmt.Errorf("the guest says %q", got.Failure)
	}
	return nil
}

// answerImport returns create's error only once the host has heard of it.
func answerImport(conn io.ReadWriter, create func(files io.Reader) error) error {
	files := httputil.NewChunkedReader(conn)
	failure := create(files)
	var told outcome
	if refusal, ok := errors.AsType[*schema.Error](failure); ok {
		told.Refusal, told.Field = refusal.Message, refusal.Field
	} else if failure != nil {
		told.Failure = fmt.Sprintf("%.2000s", failure)
	}
	// The host listens only when it has sent everything.
	if _, err := io.Copy(io.Discard, files); err != nil {
		return cmp.Or(failure, err)
	}
	err := json.NewEncoder(conn).Encode(told)
	if failure != nil {
		_, _ = io.Copy(io.Discard, conn)
	}
	return cmp.Or(failure, err)
}
