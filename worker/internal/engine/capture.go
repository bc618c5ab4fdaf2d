package engine

import (
	"slices"
	"strings"
	"unicode/utf8"

	memory "github.com/sandfleet/sandfleet/internal/budget"
	"github.com/sandfleet/sandfleet/internal/bulk"
)

// capture keeps the head and the tail of a stream, limit bytes in all.
type capture struct {
	limit int64
	// kept has the head, and then the tail as a ring.
	kept  *memory.Spool
	total int64
}

func newCapture(claim *memory.Claim, limit int64) capture {
	return capture{limit: max(limit, 1), kept: claim.Spool()}
}

// place returns where in kept a byte of the stream lies.
func (c *capture) place(offset int64) int64 {
	if head := c.limit / 2; offset >= c.limit {
		return head + (offset-head)%(c.limit-head)
	}
	return offset
}

func (c *capture) write(data []byte) {
	for len(data) > 0 {
		// Of a piece that would go round the ring, only the end stays.
		if past := int64(len(data)) - c.limit; past > 0 && c.total >= c.limit {
			data, c.total = data[past:], c.total+past
		}
		at := c.place(c.total)
		n := min(int64(len(data)), c.limit-at)
		_, _ = c.kept.WriteAt(data[:n], at) // cut reports a failure.
		data, c.total = data[n:], c.total+n
	}
}

// cut fills into with the head and the tail, and returns the part of it that splits no character.
// Its length is at most the capture's limit, and the stream's.
func (c *capture) cut(into []byte) (kept []byte, err error) {
	half := len(into) / 2
	if _, err = c.kept.ReadAt(into[:half], 0); err != nil {
		return nil, err
	}
	for rest := into[half:]; len(rest) > 0; {
		at := c.place(c.total - int64(len(rest)))
		n := min(int64(len(rest)), c.limit-at)
		if _, err = c.kept.ReadAt(rest[:n], at); err != nil {
			return nil, err
		}
		rest = rest[n:]
	}
	if int64(len(into)) == c.total {
		return into, nil
	}
	head, tail := into[:half-unfinished(into[:half])], into[half:]
	for i := 1; i < utf8.UTFMax && len(tail) > 0 && !utf8.RuneStart(tail[0]); i++ {
		tail = tail[1:]
	}
	return append(head, tail...), nil
}

// bytes is cut for a small capture that has no claim.
func (c *capture) bytes() []byte {
	kept, _ := c.cut(make([]byte, min(c.total, c.limit))) // It is all in memory.
	return kept
}

// unfinished returns how many bytes at the end begin a character that is not yet whole.
func unfinished(data []byte) int {
	for n := 1; n < utf8.UTFMax && n <= len(data); n++ {
		if end := data[len(data)-n:]; utf8.RuneStart(end[0]) {
			if utf8.FullRune(end) {
				return 0
			}
			return n
		}
	}
	return 0
}

// decode returns data as text. If that takes a U+FFFD, it returns the exact bytes too.
// Nothing may change data afterwards.
func decode(data []byte) (text string, exact []byte) {
	if utf8.Valid(data) {
		return bulk.String(data), nil
	}
	var replaced strings.Builder
	replaced.Grow(len(data))
	for _, r := range bulk.String(data) {
		replaced.WriteRune(r)
	}
	return replaced.String(), data
}

// splitter holds back the start of a character until the rest of it arrives.
type splitter struct{ held []byte }

func (s *splitter) whole(data []byte) []byte {
	if len(s.held) > 0 {
		data = slices.Concat(s.held, data)
	}
	cut := len(data) - unfinished(data)
	s.held = slices.Clone(data[cut:])
	return data[:cut]
}
