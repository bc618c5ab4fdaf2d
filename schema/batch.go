package schema

import (
	"errors"
	"strconv"
)

// MaxBatch bounds the jobs of one Batch.
const MaxBatch = 100_000

// maxBatchKeyBytes leaves room for what Key adds.
const maxBatchKeyBytes = maxKeyBytes - 12

// Batch asks for many jobs in one call. Each is a job like any other.
type Batch struct {
	Executions []Request `json:"executions"`
	// Concurrency is the most of its jobs that may be queued or running at once. Zero queues them all.
	Concurrency int64 `json:"concurrency,omitempty"`
	// IdempotencyKey gives a key to each job that has none.
	IdempotencyKey string `json:"idempotency_key,omitempty"`
}

// Key returns the idempotency key of job i: its own, or else the batch's with a slash and i.
func (b Batch) Key(i int) string {
	if own := b.Executions[i].IdempotencyKey; own != "" || b.IdempotencyKey == "" {
		return own
	}
	return b.IdempotencyKey + "/" + strconv.Itoa(i)
}

// Validate returns an *Error for the first fault of the batch, or of any job in it.
func (b Batch) Validate() error {
	err := first(
		checkCount("executions", "executions", len(b.Executions)),
		checkSet("", "concurrency", b.Concurrency),
		checkText("idempotency_key", b.IdempotencyKey, maxBatchKeyBytes),
	)
	for i := 0; i < len(b.Executions) && err == nil; i++ {
		err = InBatch(i, b.Executions[i].Validate())
	}
	return err
}

// InBatch rewords the refusal of an invalid request, which begins with its field, for job i of a batch.
func InBatch(i int, err error) error {
	refusal, ok := errors.AsType[*Error](err)
	if !ok {
		return err
	}
	within, place := *refusal, index("executions", i)+"."
	within.Field, within.Message = place+refusal.Field, place+refusal.Message
	return &within
}

// BatchError stands in a batch's answer in place of a job's result.
type BatchError struct {
	// ID is set if the job was accepted. It goes on, and its result can be asked for.
	ID    string `json:"id,omitempty"`
	Error *Error `json:"error"`
}

// BatchResult is a Result, or if Error is set a BatchError.
type BatchResult struct {
	Result
	Error *Error `json:"error,omitempty"`
}
