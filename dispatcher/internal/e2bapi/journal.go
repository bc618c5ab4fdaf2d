package e2bapi

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/sandfleet/sandfleet/dispatcher/internal/door"
)

const (
	saveEvery = 200 * time.Millisecond
	// beatEvery is how often a silent build shows that it is alive.
	beatEvery   = 3 * time.Second
	saveTimeout = 5 * time.Second
	// giveUpAfter stops a build before anyone is told that it has failed.
	giveUpAfter = lostAfter - 2*saveTimeout

	// These two bound the output of a build's programs in its log.
	maxOutputEntries = 10_000
	maxOutputBytes   = 1 << 20
)

var errUnsaved = errors.New("the build was stopped, since its status could not be stored; run it again")

// journal keeps a running build's record and log where every dispatcher can read them.
type journal struct {
	notes door.Notes
	id    string
	// record is as it was last stored, and belongs to whoever saves.
	record record

	mu sync.Mutex
	// unsaved are the entries after record.Rest.
	unsaved        []logEntry
	entries, bytes int
}

// say adds a line of the door's own, of which a build has a bounded number.
func (j *journal) say(level, message string) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.unsaved = append(j.unsaved, logEntry{time.Now().UTC(), level, message[:min(len(message), maxEntryBytes)]})
}

// output adds a line that a program printed, while there is room. It is for one goroutine at a time.
func (j *journal) output(line string) {
	hadRoom := j.hasRoom()
	j.entries, j.bytes = j.entries+1, j.bytes+len(line)
	if j.hasRoom() {
		j.say(levelInfo, line)
	} else if hadRoom {
		j.say(levelWarn, "The log is full, so the rest of the steps' output is left out.")
	}
}

func (j *journal) hasRoom() bool { return j.entries <= maxOutputEntries && j.bytes <= maxOutputBytes }

func (j *journal) open(ctx context.Context) error { return j.save(ctx, statusBuilding, nil) }

// keep runs a build, and stores its progress and its end.
func (j *journal) keep(ctx context.Context, build func(context.Context) *reason) error {
	work, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	ended := make(chan *reason)
	go func() { ended <- build(work) }()
	ticker := time.NewTicker(saveEvery)
	defer ticker.Stop()
	for {
		select {
		case why := <-ended:
			return j.close(ctx, why)
		case <-ticker.C:
			if j.save(ctx, statusBuilding, nil) != nil && time.Since(j.record.Saved) > giveUpAfter {
				stop(errUnsaved)
			}
		}
	}
}

// close tries for as long as callers would wait, unless the dispatcher is stopping.
func (j *journal) close(ctx context.Context, why *reason) error {
	status := statusReady
	if why != nil {
		status = statusError
		j.say(levelError, "The build failed: "+brief(why.Message))
	}
	for {
		err := j.save(ctx, status, why)
		if err == nil || ctx.Err() != nil || time.Since(j.record.Saved) > lostAfter {
			return err
		}
		time.Sleep(saveEvery)
	}
}

// save writes each page before the record that counts it.
func (j *journal) save(ctx context.Context, status string, why *reason) error {
	j.mu.Lock()
	fresh := slices.Clone(j.unsaved)
	j.mu.Unlock()
	if len(fresh) == 0 && status == j.record.Status && time.Since(j.record.Saved) < beatEvery {
		return nil
	}
	next := j.record
	next.Status, next.Reason, next.Rest = status, why, slices.Concat(next.Rest, fresh)
	put := func(key string, value any) error {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), saveTimeout)
		defer cancel()
		return putNote(ctx, j.notes, key, value)
	}
	for ; len(next.Rest) >= pageEntries; next.Pages, next.Rest = next.Pages+1, next.Rest[pageEntries:] {
		if err := put(pageKey(j.id, next.Pages), next.Rest[:pageEntries]); err != nil {
			return err
		}
	}
	next.Saved = time.Now()
	if err := put(recordKey(j.id), next); err != nil {
		return err
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	j.record, j.unsaved = next, j.unsaved[len(fresh):]
	return nil
}
