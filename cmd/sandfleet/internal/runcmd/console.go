package runcmd

import (
	"fmt"
	"io"
	"unicode/utf8"

	"github.com/sandfleet/sandfleet/internal/verdict"
	"github.com/sandfleet/sandfleet/schema"
)

// Console prints a program's output once and in order: from its events while
// those come without a gap, and the rest from its result.
type Console struct {
	Stdout, Stderr io.Writer

	seq     int64
	attempt int
	gap     bool
	// printedOut and printedErr count the bytes of the present attempt.
	printedOut, printedErr int64
}

// Notef prints a remark that is Sandfleet's, not the program's.
func (c *Console) Notef(format string, args ...any) {
	fmt.Fprintf(c.Stderr, "sandfleet: "+format+"\n", args...)
}

// Event prints the output in an event.
func (c *Console) Event(e schema.Event) (err error) {
	if c.gap = c.gap || e.Seq != c.seq+1; c.gap {
		return nil
	}
	c.seq = e.Seq
	c.enter(e.Attempt)
	switch data := exact(e.Text, e.Bytes); e.Type {
	case schema.EventStdout:
		c.printedOut += int64(len(data))
		_, err = c.Stdout.Write(data)
	case schema.EventStderr:
		c.printedErr += int64(len(data))
		_, err = c.Stderr.Write(data)
	}
	return err
}

func (c *Console) enter(attempt int) {
	if attempt <= c.attempt {
		return
	}
	if c.printedOut+c.printedErr > 0 {
		c.Notef("the worker was lost, so the program starts again (attempt %d)", attempt)
	}
	c.attempt, c.printedOut, c.printedErr = attempt, 0, 0
}

// Finish prints the output that no event carried.
func (c *Console) Finish(res schema.Result) error {
	c.enter(res.Attempt)
	if _, err := io.WriteString(c.Stderr, verdict.CompilerOutput(res)); err != nil {
		return err
	}
	if err := c.printRest(c.Stdout, "stdout", exact(res.Stdout, res.StdoutBytes), res.StdoutDroppedBytes, c.printedOut); err != nil {
		return err
	}
	return c.printRest(c.Stderr, "stderr", exact(res.Stderr, res.StderrBytes), res.StderrDroppedBytes, c.printedErr)
}

// printRest prints what lies past the printed bytes of a stream, of which the
// head and the tail were kept and what lay between them was dropped.
func (c *Console) printRest(w io.Writer, name string, kept []byte, dropped, printed int64) error {
	head := int64(len(kept)) / 2
	for i := 1; i < utf8.UTFMax && head > 0 && !utf8.RuneStart(kept[head]); i++ {
		head--
	}
	skipped := min(dropped, max(0, printed-head))
	next := min(printed-skipped, int64(len(kept)))
	if skipped < dropped {
		if _, err := w.Write(kept[next:head]); err != nil {
			return err
		}
		fmt.Fprintln(c.Stderr) // The cut is seldom at a line's end.
		c.Notef("%d bytes of %s were dropped here; raise --output-bytes to see them", dropped-skipped, name)
		next = head
	}
	_, err := w.Write(kept[next:])
	return err
}

func exact(text string, raw []byte) []byte {
	if len(raw) > 0 {
		return raw
	}
	return []byte(text)
}
