package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/sandfleet/sandfleet/client"
	"github.com/sandfleet/sandfleet/internal/launch"
	"github.com/sandfleet/sandfleet/internal/wire"
	"github.com/sandfleet/sandfleet/schema"
)

// awaitOneCopyEach waits for a worker that has come back to destroy the sessions that left it.
func (cs *callers) awaitOneCopyEach(ctx context.Context) error {
	return launch.Await(ctx, "stale copies of sessions to go", cs.patience, func(ctx context.Context) error {
		return cs.countCopies(ctx, len(cs.all))
	})
}

func (cs *callers) countCopies(ctx context.Context, most int) error {
	fleet, err := cs.door().Fleet(ctx)
	if err != nil {
		return err
	}
	copies := 0
	for _, w := range fleet.Workers {
		copies += w.Sessions
	}
	if copies > most {
		return fmt.Errorf("the workers hold %d copies of %d sessions", copies, most)
	}
	return launch.CheckWorkers(fleet, cs.workers)
}

// audit reads the workers' audit logs, which also tell of cells that a stale copy ran unseen.
func (cs *callers) audit(c *cluster) error {
	ranOn := map[string]string{}
	for _, n := range c.workers {
		log, err := os.ReadFile(c.auditLog(n))
		if err != nil {
			return err
		}
		for text := range bytes.Lines(log) {
			var record struct{ ID, Session string }
			if json.Unmarshal(text, &record) != nil || record.ID == "" { // A kill can cut a line short.
				continue
			}
			if i := slices.IndexFunc(cs.all, func(c *caller) bool { return c.id == record.Session }); i >= 0 {
				if earlier := ranOn[record.ID]; earlier != "" {
					cs.all[i].fail(twoPlaces, "cell %s ran on %s and on %s", record.ID, earlier, n.name)
				}
				ranOn[record.ID] = n.name
			}
		}
	}
	if len(ranOn) < len(cs.all) {
		return fmt.Errorf("the audit logs have only %d cells, so the drill cannot tell whether any ran twice", len(ranOn))
	}
	return nil
}

func (cs *callers) deleteAll(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, cs.patience)
	defer cancel()
	return cs.each(func(n int) error {
		err := cs.insist(ctx, n, func(ctx context.Context, door *client.Client) error { return door.Session(cs.all[n].id).Delete(ctx) })
		if wire.HasCode(err, schema.CodeNotFound) { // A try that seemed to fail has worked.
			return nil
		}
		return err
	})
}

func (cs *callers) summarize(say func(string, ...any)) error {
	if len(cs.all) == 0 {
		return nil
	}
	var (
		found                               findings
		cells, moves, recoveries, cellsLost int
		worst                               time.Duration
	)
	for _, c := range cs.all {
		found.add("session "+c.id, c.verdict)
		cells, moves, recoveries, cellsLost = cells+len(c.answers), moves+c.moves, recoveries+c.recoveries, cellsLost+c.cellsLost
		worst = max(worst, c.worstLoss)
	}
	say("%d sessions: %s", len(cs.all), found.tally(lost, wrong, lostInDrain, lostUntold, lostTooMuch, twoPlaces))
	say("%d cells, %d moves, %d recoveries; deaths undid %d cells, at most %.1f s of them, with a snapshot every %v",
		cells, moves, recoveries, cellsLost, worst.Seconds(), cs.interval)
	return errors.Join(found.examples...)
}
