package queue

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
)

// format is the version of everything that this release stores or sends. Adding
// a field that older releases may ignore does not raise it.
const format = 1

var (
	// ErrFormat marks a message that cannot be read.
	ErrFormat = errors.New("unreadable message")
	// ErrNewer marks a message from a later release. It is also an ErrFormat.
	ErrNewer = fmt.Errorf("%w: a later release wrote it; upgrade this process", ErrFormat)
	// ErrGone means that a part of a large body has expired.
	ErrGone = fmt.Errorf("%w: its body has expired", ErrFormat)
)

// pack makes a message: a line with the format's number, a line with the head
// as JSON, and then the body as it is.
func pack(head any, body []byte) []byte {
	line, err := json.Marshal(head)
	if err != nil {
		panic(err) // Heads are this package's own plain structs.
	}
	return slices.Concat([]byte(strconv.Itoa(format)+"\n"), line, []byte("\n"), body)
}

func unpack(data []byte, head any) (body []byte, err error) {
	first, rest, _ := bytes.Cut(data, []byte("\n"))
	version, err := strconv.Atoi(string(first))
	if err != nil {
		return nil, ErrFormat
	}
	if version > format {
		return nil, ErrNewer
	}
	line, body, _ := bytes.Cut(rest, []byte("\n"))
	if json.Unmarshal(line, head) != nil {
		return nil, ErrFormat
	}
	return body, nil
}
