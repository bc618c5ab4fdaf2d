package e2bapi

import (
	"context"
	"errors"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sandfleet/sandfleet/schema"
)

// notebook is door.Notes with an outage, on synctest's clock.
type notebook struct {
	notes sync.Map
	down  atomic.Bool
}

func (n *notebook) PutNote(_ context.Context, key string, value []byte) error {
	if n.down.Load() || len(value) > 256<<10 {
		return errors.New("not stored")
	}
	n.notes.Store(key, value)
	return nil
}

func (n *notebook) Note(_ context.Context, key string) ([]byte, error) {
	value, _ := n.notes.Load(key)
	data, _ := value.([]byte)
	return data, nil
}

func openJournal(t *testing.T) (*journal, *notebook, func() record) {
	notes := &notebook{}
	j := &journal{notes: notes, id: "id"}
	if err := j.open(t.Context()); err != nil {
		t.Fatal(err)
	}
	return j, notes, func() record {
		rec, err := findRecord(t.Context(), notes, "", "id")
		if err != nil {
			t.Error(err)
		}
		return rec
	}
}

func TestABuildStopsBeforeItCountsAsLost(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		j, notes, read := openJournal(t)
		err := j.keep(t.Context(), func(ctx context.Context) *reason {
			time.Sleep(10 * lostAfter)
			if ctx.Err() != nil || read().Status != statusBuilding {
				t.Errorf("a silent build is %s: %v", read().Status, ctx.Err())
			}
			notes.down.Store(true)
			if <-ctx.Done(); read().Status != statusBuilding {
				t.Error("the build ran on after callers were told that it had failed")
			}
			return failure(ctx, origin{}, ctx.Err())
		})
		if rec := read(); err == nil || rec.Status != statusError || !strings.Contains(rec.Reason.Message, "died") {
			t.Errorf("got %+v and %v", rec, err)
		}
	})
}

func TestALogIsBoundedAndOutlastsAnOutage(t *testing.T) {
	for name, text := range map[string]string{"short": "", "escaped": strings.Repeat("\x01", maxEntryBytes-5)} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				j, notes, read := openJournal(t)
				p := &progress{log: j}
				err := j.keep(t.Context(), func(context.Context) *reason {
					for i := range 2 * maxOutputEntries {
						p.take(schema.Event{Type: schema.EventStdout, Text: text + strconv.Itoa(i) + "\n"})
						notes.down.Store(i > 110 && i < 900)
						time.Sleep(time.Millisecond)
					}
					return nil
				})
				if err != nil || read().Status != statusReady {
					t.Fatal(read().Status, err)
				}
				var log []logEntry
				for {
					more, err := readLog(t.Context(), notes, "id", read(), len(log))
					if log = append(log, more...); err != nil || len(more) == 0 {
						break
					}
				}
				last := len(log) - 1
				if last < 1000 || last > maxOutputEntries || last*len(text) > maxOutputBytes || !strings.Contains(log[last].Message, "full") {
					t.Fatalf("the log has %d entries", len(log))
				}
				for i, entry := range log[:last] {
					if entry.Message != text+strconv.Itoa(i) {
						t.Fatalf("entry %d is %q", i, entry.Message)
					}
				}
			})
		})
	}
}
