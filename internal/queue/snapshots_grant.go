package queue

import "github.com/sandfleet/sandfleet/schema"

// snapshotRights is what it takes to read, write and delete one tier's snapshots.
func snapshotRights(tier schema.Tier) []string {
	rights := []string{subject("snapshots", tier, ">")}
	for _, call := range []string{"INFO", "MSG.GET", "PURGE"} {
		rights = append(rights, "$JS.API.STREAM."+call+"."+snapshotsStream(tier))
	}
	return rights
}

// dispatcherSnapshotRights adds direct gets. A worker has
// none: their answer is the stored bytes as they are, sent to any subject that
// the asker names, so it could publish whatever it liked to another tier. See PassOnReads.
func dispatcherSnapshotRights(tier schema.Tier) []string {
	return append(snapshotRights(tier), "$JS.API.DIRECT.GET."+snapshotsStream(tier)+".>")
}
