// Package grade judges what a program produced, outside its sandbox.
package grade

import (
	"bytes"
	"math"
	"regexp"
	"strconv"
	"strings"

	"github.com/sandfleet/sandfleet/schema"
)

const (
	space = " \t\n\v\f\r"
	// slack is how much longer than the expected one a token may be, and still be the same number.
	slack = 2048
	// shown is the most of a token or a line that a difference has.
	shown = 120
)

var (
	byteOrderMark = []byte("\ufeff")
	decimal       = regexp.MustCompile(`^[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?$`)
)

// Comparison holds an output against the expected one as it arrives. It works a unit
// at a time, which is a token or a line, and keeps little more than the expected unit.
type Comparison struct {
	how       schema.Compare
	tolerance float64
	// want is the expected unit, and rest is what follows it.
	want, rest []byte
	got        []byte
	// overlong is set once the unit has lost bytes that matter.
	overlong    bool
	line, token int64
	difference  *schema.Difference
}

// Compare starts a comparison. The output is written to it.
func Compare(expected []byte, how schema.Compare, tolerance float64) *Comparison {
	if how == "" {
		how = schema.CompareTokens
	}
	if how != schema.CompareExact {
		expected = bytes.TrimRight(bytes.TrimPrefix(expected, byteOrderMark), space)
	}
	c := &Comparison{how: how, tolerance: tolerance, rest: expected, line: 1}
	c.advance()
	return c
}

func isSpace(b byte) bool { return b == ' ' || b-'\t' <= '\r'-'\t' }

// unitEnd returns where the first unit of text ends, or its length.
func (c *Comparison) unitEnd(text []byte) int {
	if c.how != schema.CompareTokens {
		if end := bytes.IndexByte(text, '\n'); end >= 0 {
			return end
		}
		return len(text)
	}
	for i, b := range text {
		if isSpace(b) {
			return i
		}
	}
	return len(text)
}

func (c *Comparison) advance() {
	for c.how == schema.CompareTokens && len(c.rest) > 0 && isSpace(c.rest[0]) {
		c.rest = c.rest[1:]
	}
	end := min(c.unitEnd(c.rest)+1, len(c.rest))
	c.want, c.rest = c.trim(c.rest[:end]), c.rest[end:]
	c.got, c.overlong = c.got[:0], false
	c.token++
}

func (c *Comparison) trim(unit []byte) []byte {
	for c.how != schema.CompareExact && len(unit) > 0 && isSpace(unit[len(unit)-1]) {
		unit = unit[:len(unit)-1]
	}
	return unit
}

// Write never fails.
func (c *Comparison) Write(data []byte) (int, error) {
	for left := data; len(left) > 0 && c.difference == nil; {
		end := c.unitEnd(left)
		if end == len(left) {
			c.keep(left)
			break
		}
		if c.keep(left[:end+1]); c.how != schema.CompareTokens || len(c.got) > 1 {
			c.judge()
		}
		if c.got = c.got[:0]; left[end] == '\n' {
			c.line++
		}
		left = left[end+1:]
	}
	return len(data), nil
}

func (c *Comparison) keep(part []byte) {
	room := min(len(c.want)+slack-len(c.got), len(part))
	c.got = append(c.got, part[:room]...)
	c.overlong = c.overlong || len(c.trim(part[room:])) > 0
}

func (c *Comparison) judge() {
	got := c.got
	if !c.overlong {
		got = c.trim(got)
	}
	if !c.overlong && (bytes.Equal(got, c.want) || c.near(got)) {
		c.advance()
		return
	}
	same := 0
	for same < min(len(got), len(c.want)) && got[same] == c.want[same] {
		same++
	}
	c.difference = &schema.Difference{Line: c.line, Expected: excerpt(c.want, same), Got: excerpt(got, same)}
	if c.how == schema.CompareTokens {
		c.difference.Token = c.token
	}
}

func (c *Comparison) near(token []byte) bool {
	if c.tolerance == 0 || !decimal.Match(token) || !decimal.Match(c.want) {
		return false
	}
	got, err1 := strconv.ParseFloat(string(token), 64)
	want, err2 := strconv.ParseFloat(string(c.want), 64)
	// Binary rounding must not decide a number that is right at the bound.
	rounding := 0x1p-51 * max(math.Abs(got), math.Abs(want))
	return err1 == nil && err2 == nil && math.Abs(got-want) <= c.tolerance*max(math.Abs(want), 1)+rounding
}

// End returns where the output first differed, or nil if it was right.
func (c *Comparison) End() *schema.Difference {
	for c.difference == nil && len(c.got)+len(c.want)+len(c.rest) > 0 {
		if c.judge(); c.how != schema.CompareTokens {
			c.line++
		}
	}
	return c.difference
}

// excerpt returns the part of a unit around a position.
func excerpt(unit []byte, at int) string {
	start := max(min(at-shown/2, len(unit)-shown), 0)
	end := min(start+shown, len(unit))
	text := strings.ToValidUTF8(string(unit[start:end]), "\uFFFD")
	if start > 0 {
		text = "…" + strings.TrimPrefix(text, "\uFFFD")
	}
	if end < len(unit) {
		text = strings.TrimSuffix(text, "\uFFFD") + "…"
	}
	return text
}
