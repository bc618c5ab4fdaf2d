//go:build linux

package e2e

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sandfleet/sandfleet/client"
	"github.com/sandfleet/sandfleet/e2e/fleettest"
	"github.com/sandfleet/sandfleet/schema"
)

// storedQueuePath is what the last release of format 1, commit 90b6d29, left in
// NATS. It never changes: every later release must open it.
const storedQueuePath = "testdata/queue-format1.json.gz"

var recordTo = flag.String("record-queue", "", "`path` at which TestRecordQueue saves the queue of $SANDFLEET_EARLIER_BIN")

type storedQueue struct {
	Recorded time.Time
	Streams  []streamDump
	Jobs     []storedJob
}

type storedJob struct {
	Request schema.Request
	// Result is what the release answered. For a queued job, Stdout is yet to come.
	Result schema.Result
	Stdout string
}

func TestQueueOfTheLastReleaseOpensWhole(t *testing.T) {
	t.Parallel()
	stored, bus := readStoredQueue(t), fleettest.NATS(t)
	js := openJetStream(t, bus)
	for _, stream := range stored.Streams {
		stream.restore(t, js)
	}
	c := connect(t, fleettest.Dispatcher(t, bus).URL)
	var queued []storedJob
	for _, job := range stored.Jobs {
		got, err := c.Result(t.Context(), job.Result.ID)
		if err != nil || !reflect.DeepEqual(got, job.Result) {
			t.Errorf("%q reads as %.500v with error %v, want %.500v", job.Request.Code, got, err, job.Result)
		}
		if job.Request.IdempotencyKey != "" && submit(t, c, job.Request) != job.Result.ID {
			t.Errorf("repeating the key %q made another job", job.Request.IdempotencyKey)
		}
		if !job.Result.Status.Final() {
			queued = append(queued, job)
		}
	}
	fleet, err := c.Fleet(t.Context())
	if err != nil || len(queued) != 5 || len(fleet.Tiers) != 1 || fleet.Tiers[0].Backlog != 5 {
		t.Fatalf("with %d jobs queued the fleet is %+v, with error %v", len(queued), fleet, err)
	}

	fleettest.Worker(t, bus)
	for i, job := range queued {
		attempt := 1
		if i == 0 {
			attempt = 2 // A shutdown cut its first short.
		}
		if got := expect(t, c, job.Result.ID, schema.StatusOK); got.Stdout != job.Stdout || got.Attempt != attempt {
			t.Errorf("%q printed %q in attempt %d", job.Request.Code, got.Stdout, got.Attempt)
		}
	}
}

// readStoredQueue changes nothing but each job's deadline, which it moves on by
// the time since the recording.
func readStoredQueue(t *testing.T) (stored storedQueue) {
	t.Helper()
	file, err := os.ReadFile(storedQueuePath)
	check(t, err)
	text, err := gzip.NewReader(bytes.NewReader(file))
	check(t, err)
	check(t, json.NewDecoder(text).Decode(&stored))
	deadline := regexp.MustCompile(`"deadline":("[^"]+")`)
	for _, stream := range stored.Streams {
		for _, msg := range stream.Messages {
			if match := deadline.FindSubmatchIndex(msg.Data); match != nil {
				var at time.Time
				check(t, at.UnmarshalJSON(msg.Data[match[2]:match[3]]))
				later, err := at.Add(time.Since(stored.Recorded)).MarshalJSON()
				check(t, err)
				msg.Data = slices.Replace(msg.Data, match[2], match[3], later...)
			}
		}
	}
	return stored
}

// TestRecordQueue makes a fixture like that at storedQueuePath.
func TestRecordQueue(t *testing.T) {
	if *recordTo == "" {
		t.Skip("runs only with -record-queue")
	}
	release, bus := fleettest.Earlier(t), fleettest.NATS(t)
	dispatcher, worker := release.Dispatcher(t, bus), release.Worker(t, bus, "--name", "earlier", "--drain-timeout", "1ms")
	c := connect(t, dispatcher.URL)
	var jobs []storedJob
	add := func(id string, req schema.Request, stdout string) {
		jobs = append(jobs, storedJob{Request: req, Result: schema.Result{ID: id}, Stdout: stdout})
	}
	for _, req := range []schema.Request{
		{Code: "open('out', 'wb').write(bytes(range(256)))", Collect: []string{"out"}},
		{Code: "print('a large result ' * 40_000)"},
		{Code: "1 / 0", IdempotencyKey: "finished"},
		{Code: "print(input())", Cases: []schema.Case{{Stdin: "a"}, {Stdin: "b"}}},
	} {
		result, err := c.Run(t.Context(), req)
		check(t, err)
		add(result.ID, req, "")
	}
	cutShort := python(fmt.Sprintf(napping, 2))
	add(begin(t, c.Stream, cutShort), cutShort, "up\ndone\n")
	worker.Stop()
	for stdout, req := range map[string]schema.Request{
		"600000\n": {Code: "print(len(input()))", Stdin: strings.Repeat("a large request", 40_000)},
		"keyed\n":  {Code: "print('keyed')", IdempotencyKey: "queued"},
		"once\n":   {Code: "print('once')", Retry: new(false)},
		"x y z\n": {
			Language: schema.Bash, Code: "echo $(cat in) $1 $Z",
			Files: []schema.InputFile{{Path: "in", Text: "x"}}, Args: []string{"y"}, Env: map[string]string{"Z": "z"},
		},
	} {
		add(submit(t, c, req), req, stdout)
	}
	canceled, err := c.Cancel(t.Context(), submit(t, c, python("print('canceled')")))
	check(t, err)
	add(canceled.ID, python("print('canceled')"), "")
	saveQueue(t, c, bus, jobs)
}

func saveQueue(t *testing.T, c *client.Client, bus string, jobs []storedJob) {
	var err error
	for i, job := range jobs {
		jobs[i].Result, err = c.Result(t.Context(), job.Result.ID)
		check(t, err)
	}
	var file bytes.Buffer
	text := gzip.NewWriter(&file)
	check(t, json.NewEncoder(text).Encode(storedQueue{Recorded: time.Now(), Streams: dumpStreams(t, bus), Jobs: jobs}))
	check(t, text.Close())
	check(t, os.WriteFile(*recordTo, file.Bytes(), 0o644))
}
