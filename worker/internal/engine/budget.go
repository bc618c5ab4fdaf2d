package engine

import (
	"encoding/base64"
	"fmt"
	"unicode/utf8"

	"github.com/sandfleet/sandfleet/schema"
)

const (
	// These are set aside for the result's small fields, for each case's, and for the names in omitted.
	envelopeBytes, caseBytes, omissionBytes = 16 << 10, 512, 512 << 10
	// fieldOverhead covers the keys and punctuation around one value.
	fieldOverhead = 64
)

// budget keeps the JSON of one result within schema.MaxBodyBytes.
type budget struct {
	room, roomForNames int64
	omitted            []string
	unnamed            int
}

func newBudget(req schema.Request) *budget {
	cases := len(req.Cases)
	if req.Checker != nil {
		cases *= 2
	}
	return &budget{room: schema.MaxBodyBytes - envelopeBytes - omissionBytes - int64(cases)*caseBytes, roomForNames: omissionBytes}
}

// spend takes room for something, if there is enough.
func (b *budget) spend(size int64) bool {
	if size > b.room {
		return false
	}
	b.room -= size
	return true
}

func (b *budget) omit(name string) {
	if size := encodedSize(name) + 3; size <= b.roomForNames {
		b.roomForNames -= size
		b.omitted = append(b.omitted, name)
	} else {
		b.unnamed++
	}
}

func (b *budget) omissions() []string {
	if b.unnamed > 0 {
		return append(b.omitted, fmt.Sprintf("and %d more", b.unnamed))
	}
	return b.omitted
}

func base64Size(n int) int64 { return int64(base64.StdEncoding.EncodedLen(n)) }

// encodedSize is the most that text takes in a JSON string.
func encodedSize(text string) (size int64) {
	for _, r := range text {
		switch {
		case r == '"' || r == '\\' || r == '\n' || r == '\r' || r == '\t':
			size += 2
		case r < ' ' || r == '<' || r == '>' || r == '&' || r == '\u2028' || r == '\u2029' || r == utf8.RuneError:
			size += 6
		default:
			size += int64(utf8.RuneLen(r))
		}
	}
	return size
}
