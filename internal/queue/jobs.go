package queue

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/sandfleet/sandfleet/internal/telemetry"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/sandfleet/sandfleet/schema"
)

// ErrDuplicate means that a job with this id is already stored.
var ErrDuplicate = errors.New("the job is already queued")

var errRepartitioned = errors.New("the tier got more partitions while the job was being admitted")

// Job is an accepted request, without the request's own bulk.
type Job struct {
	// Lane, ID and Seq say where the job lies. The first two are read from its
	// subject, which permissions protect.
	Lane Lane   `json:"-"`
	ID   string `json:"-"`
	Seq  uint64 `json:"-"`
	// Format is that of the request. A worker that cannot read it leaves the job.
	Format Format `json:"-"`

	Accepted time.Time `json:"accepted"`
	// Deadline is when the job expires if it has not started.
	Deadline time.Time     `json:"deadline"`
	Limits   schema.Limits `json:"limits"`
	// Once forbids a second start.
	Once bool `json:"once,omitempty"`
	// Stream says that a caller listens for the job's events.
	Stream bool `json:"stream,omitempty"`
	// Digest identifies the body that came with an idempotency key.
	Digest string `json:"digest,omitempty"`
	// AllowRoot is the policy's consent to root and sudo, for a job with a disk.
	AllowRoot bool `json:"allow_root,omitempty"`
	// Needs is the job's language, if only some workers of its pool have that.
	// The others give the job back.
	Needs schema.Language `json:"needs,omitempty"`
	// Prefers is the digest of its snapshot's image, if some worker of its pool had
	// that. The others give the job back for as long as one has.
	Prefers string `json:"prefers,omitempty"`
	// Pin and Name are those of its image, on a lane of AnyImage. Cached is set if
	// some worker had that when the job was accepted.
	Pin    Pin    `json:"pin,omitzero"`
	Name   string `json:"name,omitempty"`
	Cached bool   `json:"cached,omitempty"`
	// Moved is set if it has been on another lane, where it may have got a record.
	Moved bool `json:"moved,omitempty"`
	// Labels go into the job's result.
	Labels map[string]string `json:"labels,omitempty"`
	// Snapshot, User and CodeSHA256 are for the audit log.
	Snapshot   string            `json:"snapshot,omitempty"`
	User       schema.User       `json:"user,omitempty"`
	CodeSHA256 string            `json:"code_sha256"`
	Trace      map[string]string `json:"trace,omitempty"`
	Image      string            `json:"image,omitempty"`
	Blob       *blob             `json:"blob,omitempty"`

	body []byte
}

// Ref names the job's execution.
func (j *Job) Ref() Ref {
	return Ref{Tier: j.Lane.Tier, Tenant: j.Lane.Tenant, ID: j.ID, Partition: j.Lane.Partition}
}

// RecordsFirstStart reports whether the job's first attempt is recorded before it
// runs. For any other job, a delivery that lapsed counts as an attempt. That would
// be wrong for one that a worker of an earlier release may have left unread.
func (j *Job) RecordsFirstStart() bool {
	if j.Lane.Image == AnyImage {
		return j.Once || j.Moved || j.Format > Format4
	}
	return j.Once || j.Format > Format1
}

// ImageName returns what the job's caller knows its image as.
func (j *Job) ImageName() string { return cmp.Or(j.Name, j.Lane.Image) }

// Audit begins the job's audit record.
func (j *Job) Audit() telemetry.Audit {
	return telemetry.Audit{Tenant: j.Lane.Tenant, User: j.User, CodeSHA256: j.CodeSHA256, Image: j.ImageName(), Snapshot: j.Snapshot}
}

// Jobs holds accepted requests until they have a result.
type Jobs struct{ store *store }

// Enqueue returns once the job, with its request, is durable. The lane
// must be open. After ErrUncertain the job may be queued nonetheless.
func (j Jobs) Enqueue(ctx context.Context, job *Job, request Body) (err error) {
	// The blob is discarded when the job ends. This is for a crash before that.
	orphaned := jetstream.WithMsgTTL(time.Until(job.Deadline) + 8*24*time.Hour)
	job.Image = job.Lane.Image
	job.body, job.Blob, err = j.store.inputs(job.Lane.in()).put(ctx, request, orphaned)
	if err == nil && job.Digest != "" {
		err = j.checkHome(ctx, job)
	}
	if err != nil {
		j.discardRequest(job)
		return err
	}
	first := following(0)
	if job.Digest != "" {
		first.Set(jetstream.ExpectedLastSubjSeqSubjHeader, job.Ref().jobFilter())
	}
	job.Seq, err = j.store.publish(ctx, &nats.Msg{Subject: job.Lane.subject(job.ID), Header: first, Data: max(job.Format, Format1).pack(job, job.body)})
	job.body = nil
	if err != nil && !errors.Is(err, ErrUncertain) {
		j.discardRequest(job)
	}
	if errors.Is(err, errConflict) {
		err = ErrDuplicate
	}
	return err
}

// checkHome comes just before the write, so that growthTime need not cover all of a job's admission.
func (j Jobs) checkHome(ctx context.Context, job *Job) error {
	partitioning, err := Streams(j).Partitioning(ctx, job.Lane.Tier)
	if home, changesIn := partitioning.Home(job.ID); err == nil && (home != job.Lane.Partition || changesIn > 0) {
		return errRepartitioned
	}
	return err
}

// Request returns what the job is to run. For a large one it waits for room in the budget of ctx.
func (j Jobs) Request(ctx context.Context, job *Job) (req schema.Request, err error) {
	err = j.store.inputs(job.Lane.in()).get(ctx, job.body, job.Blob, &req)
	return req, err
}

// Find returns an execution's job, or nil. A job lingers for a few seconds
// after its result was stored, and is never removed before.
func (j Jobs) Find(ctx context.Context, ref Ref) (*Job, error) {
	return storedJob(Retry(ctx, func() (*jetstream.RawStreamMsg, error) {
		return j.store.last(ctx, ref.in().jobs(), ref.jobFilter())
	}))
}

// Next returns a lane's first job after seq, or nil.
func (j Jobs) Next(ctx context.Context, lane Lane, seq uint64) (*Job, error) {
	return storedJob(j.store.next(ctx, lane.in().jobs(), lane.subject("*"), seq+1))
}

// Oldest returns the first job in each of a tier's partitions that has one.
func (j Jobs) Oldest(ctx context.Context, tier schema.Tier) ([]*Job, error) {
	partitions, err := j.store.partitions(ctx, tier)
	if err != nil {
		return nil, err
	}
	jobs, err := onEach(partitions, func(p partition) (*Job, error) {
		job, err := storedJob(j.store.next(ctx, p.jobs(), p.subject("jobs", ">"), 1))
		if err != nil {
			return nil, err
		}
		return job, nil
	})
	return slices.DeleteFunc(jobs, func(job *Job) bool { return job == nil }), err
}

// Move pins a stored job, and puts it at the end of its tenant's lane of AnyImage, which must
// be open. It is on one lane or on both at every moment, and moving it again is harmless.
func (j Jobs) Move(ctx context.Context, job *Job, pin Pin) error {
	moved := *job
	moved.Pin, moved.Name, moved.Moved, moved.Needs, moved.Prefers = pin, job.Lane.Image, true, "", ""
	moved.Lane.Image, moved.Image = AnyImage, AnyImage
	_, err := j.store.publish(ctx, &nats.Msg{Subject: moved.Lane.subject(job.ID), Data: max(job.Format, Format4).pack(moved, job.body)},
		jetstream.WithExpectLastSequenceForSubject(job.Seq, job.Ref().jobFilter()))
	if err != nil && !errors.Is(err, errConflict) {
		return err
	}
	return j.remove(ctx, job)
}

// Withdraw removes a job that has a result, so that no worker gets it.
func (j Jobs) Withdraw(ctx context.Context, job *Job) {
	_ = j.remove(ctx, job) // A worker that gets it finds the result.
	j.discardRequest(job)
}

func (j Jobs) remove(ctx context.Context, job *Job) error {
	_, err := Retry(ctx, func() (any, error) {
		err := j.store.delete(ctx, job.Lane.in().jobs(), job.Seq)
		if errors.Is(err, jetstream.ErrMsgDeleteUnsuccessful) {
			return nil, nil // Someone else was first.
		}
		return nil, err
	})
	return err
}

// discardRequest frees the large request of a job that has a result.
func (j Jobs) discardRequest(job *Job) { j.store.inputs(job.Lane.in()).discard(job.Blob) }

func storedJob(msg *jetstream.RawStreamMsg, err error) (*Job, error) {
	if msg == nil {
		return nil, err
	}
	return decodeJob(msg.Subject, msg.Sequence, msg.Data)
}

// decodeJob returns, even with ErrFormat, what the subject says of the job.
func decodeJob(subject string, seq uint64, data []byte) (*Job, error) {
	tokens := strings.Split(subject, ".")
	if len(tokens) != 6 {
		return nil, ErrFormat
	}
	job := &Job{ID: tokens[5], Seq: seq}
	var err error
	job.Format, job.body, err = unpackFormat(data, job)
	job.Lane = Lane{Pool: Pool{Tier: schema.Tier(tokens[2]), Image: job.Image}, Tenant: tokens[4], Partition: partitionOfSubject(subject).number}
	return job, err
}
