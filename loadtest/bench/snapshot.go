package main

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/prometheus/procfs"

	"github.com/sandfleet/sandfleet/client"
	"github.com/sandfleet/sandfleet/schema"
)

// fillDisk takes a number of files, and the MiB of each.
const fillDisk = `import os
for n in range(%d):
    with open(f"data{n}", "wb") as file:
        for _ in range(%d):
            file.write(os.urandom(1 << 20))
        file.flush()
        os.fsync(file.fileno())
`

// changeDisk takes a file's number and an offset in MiB, and leaves a digest of what it wrote.
const changeDisk = `import hashlib, os
change = os.urandom(1 << 20)
with open("data%d", "r+b") as file:
    file.seek(%d << 20)
    file.write(change)
with open("digest", "wb") as file:
    file.write(hashlib.sha256(change).digest())
del change
`

// checkDisk takes the same, and prints whether the change is there, and the MiB of all files.
const checkDisk = `import glob, hashlib, os
with open("data%d", "rb") as file:
    file.seek(%d << 20)
    print(hashlib.sha256(file.read(1 << 20)).digest() == open("digest", "rb").read())
print(sum(map(os.path.getsize, glob.glob("data*"))) >> 20)
`

// secondSnapshot has two disks, since a file's times tell which of many has
// changed, but not which part of one.
func (b *bench) secondSnapshot(ctx context.Context) error {
	mib := b.count(1024)
	return b.eachAlone(ctx, func(f *fleet) error {
		if err := f.snapshotTwice(ctx, fmt.Sprintf("%d files of 1 MiB", mib), mib, 1); err != nil {
			return err
		}
		return f.snapshotTwice(ctx, fmt.Sprintf("a file of %d MiB", mib), 1, mib)
	})
}

func (f *fleet) snapshotTwice(ctx context.Context, disk string, files, mibEach int) error {
	b := f.bench
	session, err := f.sessionAfter(ctx, schema.Limits{}, fmt.Sprintf(fillDisk, files, mibEach))
	if err != nil {
		return err
	}
	first, firstMS, err := b.timeSnapshot(ctx, session)
	if err != nil {
		return err
	}
	if err := expect(ctx, session, fmt.Sprintf(changeDisk, files/2, mibEach/2), ""); err != nil {
		return err
	}
	second, secondMS, err := b.timeSnapshot(ctx, session)
	if err != nil {
		return err
	}
	result, err := f.Run(ctx, schema.Request{Snapshot: second.ID, Code: fmt.Sprintf(checkDisk, files/2, mibEach/2)})
	if err == nil && result.Stdout != fmt.Sprintf("True\n%d\n", files*mibEach) {
		err = fmt.Errorf("a job from the second snapshot was %s and printed %q: %s", result.Status, result.Stdout, result.Stderr)
	}
	if err != nil {
		return err
	}
	what := fmt.Sprintf("%s, %s, ", f.tier, disk)
	b.table.state(what+"first snapshot stores", "MiB", float64(first.StoredBytes)/(1<<20), target{})
	b.table.state(what+"second stores", "MiB", float64(second.StoredBytes)/(1<<20), below(10))
	b.table.compare(what+"second takes", "ms", secondMS, "first", firstMS, atMost(0.1))
	return errors.Join(session.Delete(ctx), f.DeleteSnapshot(ctx, first.ID), f.DeleteSnapshot(ctx, second.ID))
}

func (b *bench) timeSnapshot(ctx context.Context, session *client.Session) (taken schema.Snapshot, ms float64, err error) {
	ms, err = b.timed(func() (err error) {
		taken, err = session.Snapshot(ctx, schema.SnapshotRequest{})
		return err
	})
	return taken, ms, err
}

// saving gives each size a new worker, whose heap no earlier save has grown.
func (b *bench) saving(ctx context.Context) error {
	sizes := []int{2 * b.count(128), 2 * b.count(1024)}
	for _, tier := range b.tiers {
		peaks, kept := make([]float64, len(sizes)), "files and memory"
		for i, mib := range sizes {
			err := b.alone(ctx, tier, func(f *fleet) error {
				taken, peak, err := f.weighSaving(ctx, mib/2)
				if peaks[i] = peak; !taken.MemoryKept {
					kept = "files alone"
				}
				return err
			})
			if err != nil {
				return err
			}
		}
		what := fmt.Sprintf("%s, worker's peak RSS saving a session of %d MiB, %s", tier, sizes[1], kept)
		b.table.compare(what, "MiB", peaks[1], fmt.Sprintf("for %d MiB", sizes[0]), peaks[0], atMost(1.25))
	}
	return nil
}

// weighSaving snapshots a session with that many MiB in a variable, and as many in a file.
func (f *fleet) weighSaving(ctx context.Context, mib int) (taken schema.Snapshot, peakMiB float64, err error) {
	code := fmt.Sprintf(fillDisk+"held = os.urandom(%d << 20)\n", 1, mib, mib)
	session, err := f.sessionAfter(ctx, schema.Limits{MemoryMB: int64(mib) + 256}, code)
	if err != nil {
		return taken, 0, err
	}
	worker, err := procfs.NewProc(f.workers[0].PID())
	if err != nil {
		return taken, 0, err
	}
	const resetPeak = "5"
	if err := os.WriteFile(fmt.Sprintf("/proc/%d/clear_refs", worker.PID), []byte(resetPeak), 0); err != nil {
		return taken, 0, err
	}
	if taken, _, err = f.bench.timeSnapshot(ctx, session); err != nil {
		return taken, 0, err
	}
	status, err := worker.NewStatus()
	return taken, float64(status.VmHWM) / (1 << 20), errors.Join(err, session.Delete(ctx))
}
