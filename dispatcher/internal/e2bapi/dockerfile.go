package e2bapi

import (
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/sandfleet/sandfleet/schema"
)

const (
	// maxLineBytes is the most that a Dockerfile's parser takes.
	maxLineBytes = 64<<10 - 2
	// quotedRunes is how much of an instruction a build's failure quotes.
	quotedRunes = 200
)

// lineBreaks are build arguments, since no word of a Dockerfile can hold their values.
var lineBreaks = map[string]string{"E2B_LF": "\n", "E2B_CR": "\r"}

var (
	// variable matches $NAME, ${NAME}, and ${NAME:-word} or the like where the word is plain.
	variable    = regexp.MustCompile(`\$([A-Za-z_]\w*|\{[A-Za-z_]\w*(:?[-+]([\w/.:,=@+ -]|\$[A-Za-z_]\w*|\$\{[A-Za-z_]\w*\})*)?\})`)
	wordEscapes = strings.NewReplacer(`\`, `\\`, `"`, `\"`, `$`, `\$`, "\n", "${E2B_LF}", "\r", "${E2B_CR}")
	globEscapes = strings.NewReplacer(`\`, `\\`, `*`, `[*]`, `?`, `[?]`, `[`, `[[]`)
)

// literal quotes text as one word of a Dockerfile.
func literal(text string) string { return `"` + wordEscapes.Replace(text) + `"` }

// expanding is literal, but for references to variables, which E2B replaces too.
func expanding(text string) string {
	var word strings.Builder
	done := 0
	for _, at := range variable.FindAllStringIndex(text, -1) {
		// The quotes end a name that a letter beyond ASCII follows.
		word.WriteString(literal(text[done:at[0]]) + `"` + text[at[0]:at[1]] + `"`)
		done = at[1]
	}
	return word.String() + literal(text[done:])
}

// list is the JSON form of an instruction's arguments.
func list(words ...string) string {
	var text strings.Builder
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(words) // Strings encode.
	return strings.TrimSuffix(text.String(), "\n")
}

// origin is the part of a template from which a line came.
type origin struct {
	// step is as the SDKs name it: "base", a number from 1, or "finalize".
	step  string
	title string
}

// dockerfile has one instruction on each line.
type dockerfile struct {
	lines   []string
	origins []origin
	// from is the origin of the lines that are added next.
	from origin
	// user is that of the last USER.
	user      string
	hasBreaks bool
	// err is the first fault, which is that of from.
	err error
}

func (d *dockerfile) add(words ...string) {
	line := strings.Join(words, " ")
	if !d.hasBreaks && (strings.Contains(line, "${E2B_LF}") || strings.Contains(line, "${E2B_CR}")) {
		d.hasBreaks = true
		d.add("ARG E2B_LF E2B_CR")
	}
	if len(line) > maxLineBytes && d.err == nil {
		d.err = invalid("it takes %d bytes, over %d; put the text in a file, and copy that", len(line), maxLineBytes)
	}
	d.lines, d.origins = append(d.lines, line), append(d.origins, d.from)
}

// stage takes words that need no quotes.
func (d *dockerfile) stage(words ...string) {
	d.user, d.hasBreaks = "", false
	d.add(append([]string{"FROM"}, words...)...)
}

// as takes an account that needs no quotes.
func (d *dockerfile) as(account string) {
	if d.user != account {
		d.user = account
		d.add("USER", account)
	}
}

// script runs a shell script of ours, to which the arguments are only data.
func (d *dockerfile) script(account, script string, args ...string) {
	d.as(account)
	d.add("RUN", list(append([]string{"/bin/sh", "-c", script, "sh"}, args...)...))
}

// blame finds the origin of the line at fault, and takes that line, which the caller never saw, out of the message.
func (d *dockerfile) blame(err error) (origin, error) {
	refusal, ok := errors.AsType[*schema.Error](err)
	if !ok || refusal.Line < 1 || refusal.Line > len(d.lines) {
		return origin{}, err
	}
	plain, quoted := *refusal, []rune(strings.Join(strings.Fields(d.lines[refusal.Line-1]), " "))
	if len(quoted) > quotedRunes {
		quoted = append(quoted[:quotedRunes], []rune("...")...)
	}
	plain.Message = strings.TrimPrefix(plain.Message, fmt.Sprintf("line %d of the Dockerfile: ", refusal.Line))
	plain.Message = strings.TrimPrefix(plain.Message, string(quoted)+": ")
	return d.origins[refusal.Line-1], &plain
}

func (d *dockerfile) String() string { return strings.Join(d.lines, "\n") + "\n" }
