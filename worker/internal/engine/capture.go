package engine

import (
	"slices"
	"strings"
	"unicode/utf8"
)

// capture keeps the head and the tail of a stream, limit bytes in all.
type capture struct {
	limit int
	// kept has the head, then up to twice the tail's worth of the latest bytes.
	kept  []byte
	total int64
}

func (c *capture) write(data []byte) {
	c.total += int64(len(data))
	c.kept = append(c.kept, data...)
	if head, tail := c.limit/2, c.limit-c.limit/2; len(c.kept) > head+2*tail+4096 {
		c.kept = append(c.kept[:head], c.kept[len(c.kept)-tail:]...)
	}
}

// cut returns the head and tail that fit in limit, which is at most the
// capture's own, and how much lay between them. It splits no character.
func (c *capture) cut(limit int) (kept []byte, dropped int64) {
	if c.total <= int64(limit) {
		return c.kept, 0
	}
	head, tail := c.kept[:limit/2], c.kept[len(c.kept)-(limit-limit/2):]
	head = head[:len(head)-unfinished(head)]
	for i := 1; i < utf8.UTFMax && len(tail) > 0 && !utf8.RuneStart(tail[0]); i++ {
		tail = tail[1:]
	}
	kept = slices.Concat(head, tail)
	return kept, c.total - int64(len(kept))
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
func decode(data []byte) (text string, exact []byte) {
	if utf8.Valid(data) {
		return string(data), nil
	}
	var replaced strings.Builder
	for _, r := range string(data) {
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
