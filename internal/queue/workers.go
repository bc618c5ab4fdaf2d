package queue

import (
	"context"
	"errors"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/sandfleet/sandfleet/schema"
)

// Workers carries workers' reports to dispatchers, and questions to workers.
type Workers struct {
	peers *peers
	store *store
}

// Report is what a worker says of one of its tiers, at every Heartbeat.
type Report struct {
	Instance string      `json:"instance"`
	Tier     schema.Tier `json:"tier"`
	// Format is the highest that the worker reads. Those of Format1 leave it out.
	Format Format `json:"format,omitempty"`
	// Status counts only this tier's jobs and sessions. Its first pool has the
	// worker's default image.
	Status schema.WorkerStatus `json:"status"`
	// Storing counts jobs that have run, and whose results are being stored.
	Storing int `json:"storing,omitempty"`
	// Ended counts the results that the instance has stored.
	Ended map[schema.Status]int64 `json:"ended,omitempty"`
	// Latencies counts those of them that ran.
	Latencies Latencies `json:"latencies,omitempty"`
	// Acts counts what it has done to sessions.
	Acts map[string]int64 `json:"acts,omitempty"`
	// Memory holds, for each image, what the worker offers to the memory of a
	// snapshot, once it has found out.
	Memory map[string]string `json:"memory,omitempty"`
	// Digests holds that of each image.
	Digests map[string]string `json:"digests,omitempty"`
	// Marks has those of the catalogue's images that it has, or the latest of many.
	Marks []string `json:"marks,omitempty"`
	// Unrecorded counts its sessions that have no record.
	Unrecorded int `json:"unrecorded,omitempty"`
	// SessionMB is the largest memory_mb of a session that it takes. With no image to go by, it may say too much.
	SessionMB int64 `json:"session_mb,omitempty"`
	// Leaving marks the instance's last report.
	Leaving bool `json:"leaving,omitempty"`
}

// MemoryField is the field at fault when a worker refuses a session that it could never hold.
const MemoryField = "limits.memory_mb"

// Report tells every dispatcher.
func (w Workers) Report(r Report) {
	r.Format = LatestFormat
	_ = w.peers.nc.Publish(subject("reports", r.Tier, r.Instance), pack(r, nil))
}

// OnReport passes on the reports of all workers.
func (w Workers) OnReport(got func(Report)) error {
	for _, tier := range schema.Tiers() {
		err := listen(w.peers.Conn, subject("reports", tier, "*"), func(_ *nats.Msg, r Report) {
			if r.Tier == tier {
				got(r)
			}
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// RequestReports asks every worker to report now.
func (w Workers) RequestReports() {
	for _, tier := range schema.Tiers() {
		_ = w.peers.nc.Publish(subject("notices", tier, "roll"), pack(struct{}{}, nil))
	}
}

// OnReportRequest calls report whenever a dispatcher asks.
func (w Workers) OnReportRequest(tier schema.Tier, report func()) error {
	return listen(w.peers.Conn, subject("notices", tier, "roll"), func(*nats.Msg, struct{}) { report() })
}

// Verb is what a Question wants of the worker that holds an execution.
type Verb string

// The verbs. A worker that does not hold the execution stays silent.
const (
	// Where asks for the execution's status.
	Where Verb = "where"
	// Running is answered only by a worker that has started the execution.
	Running Verb = "running"
	// Cancel stops the execution. A worker that answers will store its result.
	Cancel Verb = "cancel"
	// Offers is about no execution. A worker answers if it takes jobs on the image with that digest.
	Offers Verb = "offers"
)

// Question goes to all of a tier's workers, so that starting a job costs no write.
type Question struct {
	Ref
	Verb Verb `json:"verb"`
	// Seq is that of a withdrawn job, which a worker may be about to receive.
	Seq uint64 `json:"seq,omitempty"`
	// Starter is the instance on record for the last attempt. If it is alive and
	// does not run the execution, it answers "queued".
	Starter string `json:"starter,omitempty"`
	// Image and Digest are for Offers.
	Image  string `json:"image,omitempty"`
	Digest string `json:"digest,omitempty"`
}

// Ask returns the holder's answer, or "" if nobody gave one in time.
func (w Workers) Ask(ctx context.Context, question Question, wait time.Duration) (schema.Status, error) {
	status, err := w.peers.request(ctx, question.Tier, subject("questions", question.Tier, "all"), pack(question, nil), wait)
	if errors.Is(err, nats.ErrTimeout) || errors.Is(err, nats.ErrNoResponders) {
		return "", nil
	}
	return schema.Status(status), err
}

// Tell is Ask without waiting for an answer.
func (w Workers) Tell(question Question) {
	_ = w.peers.nc.Publish(subject("questions", question.Tier, "all"), pack(question, nil))
}

// OnQuestion answers with what reply returns, unless that is "".
func (w Workers) OnQuestion(tier schema.Tier, reply func(Question) schema.Status) error {
	return listen(w.peers.Conn, subject("questions", tier, "all"), func(msg *nats.Msg, question Question) {
		question.Tier = tier
		if status := reply(question); status != "" {
			w.peers.answer(tier, msg, []byte(status))
		}
	})
}
