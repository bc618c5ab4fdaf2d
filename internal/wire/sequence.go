package wire

import "github.com/sandfleet/sandfleet/schema"

// Sequence numbers the events of one stream and makes its last one.
type Sequence struct {
	id  string
	seq int64
}

// Next returns e, numbered if it was not.
func (s *Sequence) Next(e schema.Event) schema.Event {
	if e.Seq == 0 {
		e.Seq = s.seq + 1
	}
	s.id, s.seq = e.ID, e.Seq
	return e
}

// AnyEvent is an event whose result may be a job's, an image, or the JSON of either.
type AnyEvent struct {
	schema.Event
	Result any `json:"result,omitempty"`
}

// Last returns the event that ends the stream: the refusal, or else the result.
func (s *Sequence) Last(result any, err error) AnyEvent {
	job, _ := result.(schema.Result)
	if job.ID != "" {
		s.id = job.ID
	}
	if err != nil {
		return AnyEvent{Event: s.Next(schema.Event{Type: schema.EventError, ID: s.id, Error: Refusal(err)})}
	}
	return AnyEvent{s.Next(schema.Event{Type: schema.EventResult, ID: s.id, Attempt: job.Attempt}), result}
}
