package schema

// EventType says which field of an Event is set.
type EventType string

// A stream has any number of the first three types, then a result or an error.
const (
	EventStdout EventType = "stdout"
	EventStderr EventType = "stderr"
	EventOutput EventType = "output"
	EventResult EventType = "result"
	EventError  EventType = "error"
)

// Event is one item of an execution's stream.
type Event struct {
	Type EventType `json:"type"`
	// ID is the execution's.
	ID string `json:"id,omitempty"`
	// Seq counts a stream's events from 1. A gap means that the reader fell
	// behind; the result still holds the output.
	Seq int64 `json:"seq"`
	// Attempt rises when the platform runs the job again, from its start.
	Attempt int `json:"attempt,omitempty"`
	// Case is the index of the case that produced the event.
	Case *int `json:"case,omitempty"`
	// Index is the job's place in a Batch, whose stream has a result or an error for each, and nothing else.
	Index *int `json:"index,omitempty"`

	// Text holds whole characters, with invalid bytes as U+FFFD. Only then is
	// Bytes set, to the exact bytes.
	Text   string `json:"text,omitempty"`
	Bytes  []byte `json:"base64,omitempty"`
	Output Output `json:"output,omitempty"`
	// Last marks the output that is the value of a cell's last expression.
	Last   bool    `json:"last_expression,omitempty"`
	Result *Result `json:"result,omitempty"`
	Error  *Error  `json:"error,omitempty"`
}
