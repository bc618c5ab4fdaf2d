// Package queue is all that dispatchers and workers share through NATS, and the
// only package that knows streams, consumers and internal subjects.
//
// Everything that holds a tenant's data is kept apart by tier, so that a
// worker's credentials can be confined to one. Each tier has four streams:
//
//	SANDFLEET_JOBS_<tier>     sandfleet.jobs.<tier>.<image>.<tenant>.<id>
//	SANDFLEET_INPUTS_<tier>   sandfleet.inputs.<tier>.<blob>.<n>    slices of large requests
//	SANDFLEET_RESULTS_<tier>  sandfleet.results.<tier>.<tenant>.<id>
//	                          sandfleet.outputs.<tier>.<blob>.<n>   slices of large results
//	                          sandfleet.results.<tier>._index.<n>   leaves of the index of results
//	SANDFLEET_SESSIONS_<tier> sandfleet.sessions.<tier>.<tenant>.<id>
//	                          sandfleet.sessions.<tier>._usage.<n>  bills
//
// and four serve the whole fleet:
//
//	SANDFLEET_IMAGES          sandfleet.images.<owner>.<name>       the catalogue
//	                          sandfleet.images.<owner>.<name>.log   the log of its build
//	SANDFLEET_NOTES           sandfleet.notes.<tenant>.<key>        what doors remember for a day
//	SANDFLEET_POOLS           sandfleet.pools.<tier>.<image>        what was ever served
//	SANDFLEET_SEATS           sandfleet.seats.<tenant>.<n>          leases under max_running
//	                          sandfleet.seats._worker.<instance>    each worker's lease on its sessions
//	                          sandfleet.seats._making.<id>          each build in progress
//
// A tier's first three streams are its first partition. Each further one has three more, with its
// number after the kind, as in SANDFLEET_JOBS-2_<tier> and sandfleet.jobs-2.<tier>. Cells' results stay in the first.
//
// All images of the catalogue share the token _any, so they add no lanes.
// Snapshots describes one more stream for each tier. A tier that has an account of
// its own has its own seats there.
//
// A job waits for two synced writes: itself and its result. On a cluster its delivery,
// each renewal of its lease and its ack are synced writes too, in its lane's Raft log. A server
// that stands alone saves a lane's state at most ten times a second instead. No ack changes
// the jobs stream, which is no work queue: dispatchers trim what was acked in batches,
// which also spares the server a new block file whenever it runs empty.
//
// Large bodies are sliced by hand rather than put in an object store. Reading
// an object takes the right to create consumers, and a consumer can deliver to
// any subject, including another tier's.
package queue

import (
	"crypto/sha256"
	"encoding/hex"
	"regexp"
	"strings"
	"time"

	"github.com/sandfleet/sandfleet/schema"
)

const (
	// Lease is how long a job or a seat stays with a worker that has gone silent.
	Lease = 6 * time.Second
	// Heartbeat is how often a worker renews its leases and reports.
	Heartbeat = time.Second

	notesSubjects = "sandfleet.notes.>"

	streamPrefix = "SANDFLEET_"
	imagesStream = "SANDFLEET_IMAGES"
	notesStream  = "SANDFLEET_NOTES"
	poolsStream  = "SANDFLEET_POOLS"
	seatsStream  = "SANDFLEET_SEATS"
)

func sessionsStream(tier schema.Tier) string { return "SANDFLEET_SESSIONS_" + string(tier) }

func tierStreams(tier schema.Tier, partitions int) (names []string) {
	for _, p := range partitionsOf(tier, partitions) {
		names = append(names, p.streams()...)
	}
	return append(names, sessionsStream(tier), snapshotsStream(tier))
}

// subject joins tokens, none of which may be a caller's own text.
func subject(kind string, tier schema.Tier, tokens ...string) string {
	return "sandfleet." + kind + "." + string(tier) + "." + strings.Join(tokens, ".")
}

// HostImage is what flags and requests call the host's own interpreters.
const HostImage = "host"

// AnyImage stands for every image of the catalogue, as that of a Pool.
const AnyImage = "*"

// anyToken is not what earlier releases make of AnyImage, so they overlook its lanes.
const anyToken = "_any"

// Pool names the sandboxes of one tier and image.
type Pool struct {
	Tier schema.Tier `json:"tier"`
	// Image is empty for the host's own interpreters.
	Image string `json:"image,omitempty"`
}

var plainName = regexp.MustCompile(`^[a-z0-9][a-z0-9-]{0,39}$`)

// Token returns the image's name in a form that suits subjects and folders.
func (p Pool) Token() string {
	switch {
	case p.Image == "":
		return "_host"
	case p.Image == AnyImage:
		return anyToken
	case plainName.MatchString(p.Image):
		return p.Image
	}
	return "_" + digest(p.Image)[:32]
}

// Lane is one tenant's queue for one pool, in one partition. Workers take turns among lanes.
type Lane struct {
	Pool
	Tenant    string
	Partition int `json:",omitempty"`
}

func (l Lane) in() partition            { return partition{l.Tier, l.Partition} }
func (l Lane) subject(id string) string { return l.in().subject("jobs", l.Token(), l.Tenant, id) }
func (l Lane) consumer() string         { return l.Tenant + "_" + l.Token() }

// Ref names one execution.
type Ref struct {
	Tier      schema.Tier `json:"tier"`
	Tenant    string      `json:"tenant"`
	ID        string      `json:"id"`
	Partition int         `json:"partition,omitempty"`
}

func (r Ref) in() partition { return partition{r.Tier, r.Partition} }

// subject is for what is sent and not stored, which all partitions share.
func (r Ref) subject(kind string) string { return subject(kind, r.Tier, r.Tenant, r.ID) }

func (r Ref) recordSubject() string { return r.in().subject("results", r.Tenant, r.ID) }

// jobFilter matches the execution's job, whatever its image.
func (r Ref) jobFilter() string { return r.in().subject("jobs", "*", r.Tenant, r.ID) }

func digest(parts ...string) string {
	sum := sha256.Sum256([]byte(strings.Join(parts, "\x00")))
	return hex.EncodeToString(sum[:])
}
