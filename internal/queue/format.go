package queue

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"

	jsonv2 "github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	jsonv1 "github.com/go-json-experiment/json/v1"

	"github.com/sandfleet/sandfleet/schema"
)

// Format is the version of a message. Each is written in the lowest that holds
// it, so releases can be mixed in a fleet. A field that older releases may ignore
// does not raise it.
type Format int

const (
	// Format1 is read by every release.
	Format1 Format = iota + 1
	// Format2 adds command, user, disk, cwd and a file's mode to requests.
	Format2
	// Format3 adds snapshot and labels to requests, and the records of sessions.
	Format3
	// Format4 adds the catalogue, and pins to jobs and sessions.
	Format4
	// Format5 adds grading, fetch, and each language but Python, Bash and JavaScript.
	Format5
	// Format6 adds terminals, ports, watches, files' options, and sessions that narrow their network or pause on time.
	Format6
	// Format7 adds partitions beyond a tier's first.
	Format7

	// LatestFormat is the highest that this release reads.
	LatestFormat = Format7
)

// FormatOf returns the lowest format whose workers heed every field of a request.
func FormatOf(req schema.Request) Format {
	if req.Grades() || len(req.Fetch) > 0 || req.Language.MayCompile() {
		return Format5
	}
	if req.Snapshot != "" || len(req.Labels) > 0 {
		return Format3
	}
	hasMode := slices.ContainsFunc(req.Files, func(f schema.InputFile) bool { return f.Mode != "" })
	if len(req.Command) > 0 || req.Disk || req.Cwd != "" || hasMode {
		return Format2
	}
	return FormatOfUser(req.User)
}

// NeedsFormat6 reports whether a session has settings that an earlier release must not ignore or drop.
// Those of its ports are not among them: without them, its ports are private.
func NeedsFormat6(egress schema.Egress, pauseAfterMS int64, pauseFilesOnly bool) bool {
	return len(egress.Deny) > 0 || pauseAfterMS > 0 || pauseFilesOnly
}

// FormatOfUser is FormatOf for a call that only names a user.
func FormatOfUser(user schema.User) Format {
	if user == "" || user == schema.Unprivileged {
		return Format1
	}
	return Format2
}

var (
	// ErrFormat marks a message that cannot be read.
	ErrFormat = errors.New("unreadable message")
	// ErrNewer marks a message from a later release. It is also an ErrFormat.
	ErrNewer = fmt.Errorf("%w: a later release wrote it; upgrade this process", ErrFormat)
	// ErrGone means that a part of a large body has expired.
	ErrGone = fmt.Errorf("%w: its body has expired", ErrFormat)
)

func pack(head any, body []byte) []byte { return Format1.pack(head, body) }

// pack makes a message: a line with the format's number, a line with the head
// as JSON, and then the body as it is.
func (f Format) pack(head any, body []byte) []byte {
	line, err := json.Marshal(head)
	if err != nil {
		panic(err) // Heads are this package's own plain structs.
	}
	return slices.Concat([]byte(strconv.Itoa(int(f))+"\n"), line, []byte("\n"), body)
}

// lenient reads all that encoding/json writes, and unlike that makes one pass.
var lenient = jsonv2.JoinOptions(jsontext.AllowInvalidUTF8(true), jsontext.AllowDuplicateNames(true),
	jsonv2.MatchCaseInsensitiveNames(true), jsonv1.FormatDurationAsNano(true))

// decode is for JSON that a release of Sandfleet wrote.
func decode(data []byte, v any) error { return jsonv2.Unmarshal(data, v, lenient) }

func unpack(data []byte, head any) (body []byte, err error) {
	_, body, err = unpackFormat(data, head)
	return body, err
}

func unpackFormat(data []byte, head any) (f Format, body []byte, err error) {
	first, rest, _ := bytes.Cut(data, []byte("\n"))
	version, err := strconv.Atoi(string(first))
	if err != nil {
		return 0, nil, ErrFormat
	}
	if Format(version) > LatestFormat {
		return 0, nil, ErrNewer
	}
	line, body, _ := bytes.Cut(rest, []byte("\n"))
	if decode(line, head) != nil {
		return 0, nil, ErrFormat
	}
	return Format(version), body, nil
}
