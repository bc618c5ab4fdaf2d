package e2bapi

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/sandfleet/sandfleet/schema"
)

// heading is how a build's log announces an instruction. It may follow output that did not end its line.
var heading = regexp.MustCompile(`Step \d+/\d+, line (\d+): .*`)

// progress cuts a build's log into lines, and has it speak of the template's steps in place of the Dockerfile's.
type progress struct {
	origins []origin
	steps   int
	log     *journal
	// reached counts the Dockerfile's lines that have been announced.
	reached int
	// stdout and stderr each hold a line that has not ended.
	stdout, stderr string
}

func (p *progress) take(event schema.Event) {
	held := &p.stdout
	if event.Type == schema.EventStderr {
		held = &p.stderr
	}
	text := *held + event.Text + string(event.Bytes)
	end := strings.LastIndexByte(text, '\n') + 1
	for line := range strings.Lines(text[:end]) {
		p.line(line)
	}
	if *held = text[end:]; len(*held) > 16*maxEntryBytes {
		p.print(*held)
		*held = ""
	}
}

func (p *progress) line(text string) {
	at := heading.FindStringSubmatchIndex(text)
	if at == nil {
		p.print(text)
		return
	}
	number, _ := strconv.Atoi(text[at[2]:at[3]]) // One that is too long is out of range.
	if number > len(p.origins) {
		p.print(text)
		return
	}
	p.print(text[:at[0]])
	p.print(p.stderr)
	p.stderr = ""
	for ; p.reached < number; p.reached++ {
		if from := p.origins[p.reached]; p.reached == 0 || from != p.origins[p.reached-1] {
			p.log.say(levelInfo, fmt.Sprintf("[%s] %s", p.position(from), from.title))
		}
	}
}

func (p *progress) position(from origin) string {
	if _, err := strconv.Atoi(from.step); err != nil {
		return from.step
	}
	return from.step + "/" + strconv.Itoa(p.steps)
}

// print leaves out blank lines, and splits long ones between characters.
func (p *progress) print(line string) {
	for line = strings.ToValidUTF8(strings.TrimRight(line, "\r\n"), "\uFFFD"); line != ""; {
		end := min(len(line), maxEntryBytes)
		for end < len(line) && !utf8.RuneStart(line[end]) {
			end--
		}
		p.log.output(line[:end])
		line = line[end:]
	}
}

func (p *progress) flush() {
	p.print(p.stdout)
	p.print(p.stderr)
	p.stdout, p.stderr = "", ""
}
