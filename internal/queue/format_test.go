package queue

import (
	"bytes"
	"errors"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sandfleet/sandfleet/schema"
)

// The files under testdata/v1 are what format 1 stores. They never change:
// every later release must read them.
func fixture(t testing.TB, name string) []byte {
	data, err := os.ReadFile("testdata/v1/" + name)
	if err != nil {
		t.Fatal(err)
	}
	return data
}

func TestFormat1LosesNoField(t *testing.T) {
	for name, head := range map[string]any{"job": &Job{}, "started": &Record{}, "result": &Record{}, "large-result": &Record{}, "pool": &Served{}} {
		stored := fixture(t, name)
		body, err := unpack(stored, head)
		if again := pack(head, body); err != nil || !bytes.Equal(again, stored) {
			t.Errorf("%s came back as %s, with error %v", name, again, err)
		}
	}
}

func TestFormat1IsUnderstood(t *testing.T) {
	job, err := decodeJob("sandfleet.jobs.process.data.acme.jp-1", 7, fixture(t, "job"))
	if err != nil {
		t.Fatal(err)
	}
	req, err := Jobs{}.Request(t.Context(), job)
	if lane := (Lane{Pool: Pool{schema.TierProcess, "data"}, Tenant: "acme"}); err != nil || req.Code != "print(1)" ||
		job.Lane != lane || !job.Once || job.Deadline.Sub(job.Accepted) != 10*time.Minute {
		t.Errorf("got %+v, %+v and %v", job, req, err)
	}
	record, _ := decodeRecord(1, fixture(t, "result"))
	if result, err := (Results{}).Read(t.Context(), job.Ref(), record); err != nil || record.State != Done || result.Stdout != "1\n" {
		t.Errorf("got %+v and %v", result, err)
	}
}

// Stored messages are found by these names, so they too are part of the format.
func TestFormat1Names(t *testing.T) {
	lane := Lane{Pool: Pool{schema.TierContainer, "a.b/c:1"}, Tenant: "acme"}
	for got, want := range map[string]string{
		lane.subject("x"):                      "sandfleet.jobs.container._433292208602fdb8cb7a51a6a3603f3e.acme.x",
		Lane{Tenant: "acme"}.consumer():        "acme__host",
		NewJobID(lane.Tier, "acme", "the key"): "jk-9ded2c60d39786ac968289ca51bb4393",
		lane.in().results():                    "SANDFLEET_RESULTS_container",
	} {
		if got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestLaterFormatIsToldFromGarbage(t *testing.T) {
	if _, err := decodeRecord(1, (LatestFormat+1).pack("anything", nil)); !errors.Is(err, ErrNewer) {
		t.Errorf("got %v", err)
	}
	if _, err := decodeRecord(1, []byte(`{"state":"done"}`)); !errors.Is(err, ErrFormat) || errors.Is(err, ErrNewer) {
		t.Errorf("got %v", err)
	}
}

// A field that is added to requests fails this test until FormatOf knows of it.
func TestEveryFieldSinceFormat1RaisesTheFormat(t *testing.T) {
	format1 := strings.Fields(`Code Language Tier Image Stdin StdinBytes Args Env Files Collect Limits Network Retry
		Warm Cases QueueTimeoutMS IdempotencyKey Context Path Text Bytes`)
	// These do nothing without a field that raises it.
	format1 = append(format1, "CompileLimits", "Compare", "Tolerance")
	req := schema.Request{Files: make([]schema.InputFile, 1)}
	for _, object := range []any{&req.Files[0], &req} {
		for field, value := range reflect.ValueOf(object).Elem().Fields() {
			switch value.Kind() {
			case reflect.String:
				value.SetString("bash")
			case reflect.Pointer:
				value.Set(reflect.New(field.Type.Elem()))
			case reflect.Bool:
				value.SetBool(true)
			case reflect.Slice:
				value.Set(reflect.MakeSlice(field.Type, 1, 1))
			case reflect.Map:
				value.Set(reflect.ValueOf(map[string]string{"k": "v"}))
			}
			if got := FormatOf(req); (got == Format1) != slices.Contains(format1, field.Name) {
				t.Errorf("a request with %s has format %d", field.Name, got)
			}
			value.SetZero()
		}
	}
	if got := FormatOf(schema.Request{User: schema.Unprivileged}); got != Format1 {
		t.Errorf("naming the default user needs format %d", got)
	}
}

func FuzzStoredMessage(f *testing.F) {
	f.Add(fixture(f, "job"))
	f.Add(fixture(f, "large-result"))
	f.Fuzz(func(t *testing.T, data []byte) {
		job, err := decodeJob("sandfleet.jobs.process.data.acme.jp-1", 1, data)
		if err != nil && !errors.Is(err, ErrFormat) || job.Ref() != (Ref{Tier: schema.TierProcess, Tenant: "acme", ID: "jp-1"}) {
			t.Errorf("got %+v and %v", job, err)
		}
	})
}

func FuzzID(f *testing.F) {
	f.Add(NewJobID(schema.TierProcess, "a", ""))
	f.Add(NewSession(schema.TierMicroVM, "a", NewInstance(), LatestFormat).ID)
	f.Add("jp-" + randomHex(32) + "\n")
	f.Fuzz(func(t *testing.T, id string) {
		_, execution := ParseID(id)
		_, session := ParseSession("a", id)
		if (execution || session) && bytes.ContainsAny([]byte(id), ".*> \t\r\n") {
			t.Errorf("%q could change a subject", id)
		}
		if _, foreign := ParseSession("b", id); session && foreign {
			t.Errorf("%q belongs to two tenants", id)
		}
	})
}
