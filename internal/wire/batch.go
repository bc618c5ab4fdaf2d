package wire

// OpBatch runs many jobs in one call.
const OpBatch Op = "batch"

// Results is the answer to a batch.
type Results[T any] struct {
	Results []T `json:"results"`
}
