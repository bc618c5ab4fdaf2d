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

// Last returns the event that ends the stream: the refusal, or else the result.
func (s *Sequence) Last(result schema.Result, err error) schema.Event {
	if result.ID != "" {
		s.id = result.ID
	}
	if err != nil {
		return s.Next(schema.Event{Type: schema.EventError, ID: s.id, Error: Refusal(err)})
	}
	return s.Next(schema.Event{Type: schema.EventResult, ID: s.id, Attempt: result.Attempt, Result: &result})
}
