package registry

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"

	"github.com/google/go-containerregistry/pkg/v1/remote/transport"

	"github.com/sandfleet/sandfleet/internal/filetree"
	"github.com/sandfleet/sandfleet/internal/snapshot"
	"github.com/sandfleet/sandfleet/schema"
)

func (p Puller) pullLayer(ctx context.Context, s *source, i int) error {
	say := func(what string) {
		p.Log(fmt.Sprintf("Layer %d/%d, %.1f MiB: %s", i+1, len(s.blobs), float64(s.blobs[i].Size)/(1<<20), what))
	}
	if _, err := p.Store.Layer(ctx, s.diffIDs[i]); err == nil {
		say("stored already")
		return nil
	} else if !errors.Is(err, snapshot.ErrNotFound) && !errors.Is(err, snapshot.ErrDamaged) {
		return err
	}
	say("fetching")
	layer, err := s.image.LayerByDigest(s.blobs[i].Digest)
	if err != nil {
		return explain(s.ref, err)
	}
	tar, err := layer.Uncompressed()
	if err != nil {
		return explain(s.ref, err)
	}
	defer tar.Close()
	if _, err := p.Store.PutLayer(ctx, s.diffIDs[i], download{tar, s}); err != nil {
		return err
	}
	say("done")
	return nil
}

// download is a layer on its way, whose failures are the registry's.
type download struct {
	tar io.Reader
	*source
}

func (d download) Read(p []byte) (int, error) {
	n, err := d.tar.Read(p)
	if d.unpacked.Add(int64(n)) > filetree.MaxBytes {
		err = errTooLarge
	}
	if err != nil && err != io.EOF { //nolint:errorlint // A wrapped EOF is a failure.
		err = explain(d.ref, err)
	}
	return n, err
}

// explain tells what another try may mend from what it cannot.
func explain(ref Reference, err error) error {
	answer, answered := errors.AsType[*transport.Error](err)
	_, unreachable := errors.AsType[net.Error](err)
	switch {
	case answered && (answer.StatusCode == http.StatusTooManyRequests || answer.StatusCode >= 500), unreachable, errors.Is(err, io.ErrUnexpectedEOF):
		return schema.Errorf(schema.CodeUnavailable, "cannot pull %s just now (%.500v); try again", ref.Name(), err)
	case answered && slices.Contains([]int{http.StatusUnauthorized, http.StatusForbidden, http.StatusNotFound}, answer.StatusCode):
		return invalid("cannot pull %s: the registry has no such image, or wants credentials for it (status %d)", ref.Name(), answer.StatusCode)
	}
	return invalid("cannot pull %s: %.500v", ref.Name(), err)
}
