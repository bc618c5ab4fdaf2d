package microvm

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"

	"github.com/sandfleet/sandfleet/internal/hosttest"
	"github.com/sandfleet/sandfleet/internal/snapshot"
	"github.com/sandfleet/sandfleet/internal/snapshot/snapshottest"
	"github.com/sandfleet/sandfleet/worker/internal/sandbox"
)

// canceling is a sink whose caller gives up while the guest stands still.
type canceling struct {
	snapshot.Sink
	cancel context.CancelFunc
}

func (c canceling) Part(name string) snapshot.PartWriter {
	if name == memoryPart {
		c.cancel()
	}
	return c.Sink.Part(name)
}

// edited is a snapshot with another description.
type edited struct {
	snapshot.Source
	description string
}

func (e edited) Open(context.Context, string) (io.ReadCloser, error) {
	return io.NopCloser(strings.NewReader(e.description)), nil
}

// stateless is a snapshot whose state no VMM can read.
type stateless struct{ snapshot.Source }

func (s stateless) File(ctx context.Context, name string) (string, func(), error) {
	if name == statePart {
		name = descriptionPart
	}
	return s.Source.File(ctx, name)
}

// TestSavedMemory adds to the conformance suite what only a VM could get wrong.
func TestSavedMemory(t *testing.T) {
	hosttest.Long(t)
	tier, _ := openTier(t, configure(t))
	t.Cleanup(func() { must(t, tier.Close()) })
	store, s := snapshottest.New(t), tier.session(t)
	s.cell(t, "import numpy; n = 1")
	saved, first := s.save(t, store)
	t.Logf("the first snapshot stored %.1f MiB", first)

	t.Run("the next stores neither what is unchanged nor what was freed", func(t *testing.T) {
		const freedMiB = 64
		s.cell(t, fmt.Sprintf("len(numpy.random.default_rng().bit_generator.random_raw(%d << 17))", freedMiB))
		_, second := s.save(t, store)
		if t.Logf("it stored %.1f MiB", second); second > freedMiB/2 {
			t.Error("that is too much")
		}
	})
	t.Run("a save that is given up leaves the guest running", func(t *testing.T) {
		ctx, cancel := context.WithCancel(t.Context())
		writer := store.Begin(scope)
		defer writer.Abort()
		if _, err := s.Save(ctx, canceling{writer, cancel}, true); !errors.Is(err, context.Canceled) {
			t.Errorf("got %v", err)
		}
		s.prints(t, "print(n)", "1\n")
	})
	t.Run("memory that does not fit this worker is refused", func(t *testing.T) {
		for want, description := range map[string]string{
			"laid out differently": `{"format":1,"init":1,"memory_mb":1040,"cpus":1,"image_layout":"other"}`,
			"saved in format 2":    `{"format":2}`,
		} {
			_, err := tier.Restore(t.Context(), s.box.spec, edited{saved.Parts, description})
			if _, unfit := errors.AsType[sandbox.Unfit](err); !unfit || !strings.Contains(err.Error(), want) {
				t.Errorf("got %v, want a sandbox.Unfit with %q", err, want)
			}
		}
		_, err := tier.Restore(t.Context(), s.box.spec, stateless{saved.Parts})
		if _, unfit := errors.AsType[sandbox.Unfit](err); !unfit {
			t.Errorf("got %v, want a sandbox.Unfit", err)
		}
	})
}

func TestDescriptionFormat1(t *testing.T) {
	got, err := readDescription(t.Context(), edited{description: `{"format":1,"init":1,"memory_mb":1040,"cpus":2,"image_layout":"abc"}`})
	if want := (description{Format: 1, Init: 1, MemoryMB: 1040, CPUs: 2, ImageLayout: "abc"}); err != nil || got != want {
		t.Errorf("got %+v, %v", got, err)
	}
}
