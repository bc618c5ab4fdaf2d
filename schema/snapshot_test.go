package schema_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/sandfleet/sandfleet/schema"
)

func faultOf[T any](parse func([]byte) (T, error)) func(string) error {
	return func(body string) error {
		_, err := parse([]byte(body))
		return err
	}
}

func TestBodiesOfLastingSessions(t *testing.T) {
	job, cell, session := faultOf(schema.ParseRequest), faultOf(schema.ParseCell), faultOf(schema.ParseSessionRequest)
	pause, snapshot := faultOf(schema.ParsePause), faultOf(schema.ParseSnapshotRequest)
	fork, rollback := faultOf(schema.ParseFork), faultOf(schema.ParseRollback)
	var many []string
	for i := range 33 {
		many = append(many, fmt.Sprintf(`"k%d": ""`, i))
	}
	for _, c := range []struct {
		parse func(string) error
		// field is empty for a body that is valid.
		body, field, says string
	}{
		{job, `{"code": "", "snapshot": "s", "labels": {"run id": "é = 1"}}`, "", ""},
		{job, `{"code": "", "snapshot": "s", "image": "base"}`, "snapshot", "along with image"},
		{job, `{"code": "", "labels": {"a=b": ""}}`, "labels", "no ="},
		{job, `{"code": "", "labels": {"": ""}}`, "labels", "1 to 128 bytes"},
		{job, `{"code": "", "labels": {"a": "` + strings.Repeat("x", 257) + `"}}`, "labels.a", "256 at most"},
		{job, `{"code": "", "labels": {` + strings.Join(many, ",") + `}}`, "labels", "more than 32"},
		{cell, `{"code": "", "snapshot": "s"}`, "snapshot", "roll the session back"},
		{cell, `{"code": "", "labels": {}}`, "labels", "create the session"},
		{session, `{"snapshot": "s", "on_idle": "pause", "snapshot_every_ms": 100, "labels": {"a": ""}}`, "", ""},
		{session, `{"snapshot": "s", "image": "base"}`, "snapshot", "along with image"},
		{session, `{"on_idle": "paused"}`, "on_idle", "did you mean pause"},
		{session, `{"on_timeout": "pause"}`, "on_timeout", "did you mean on_idle"},
		{session, `{"snapshot_every_ms": 99}`, "snapshot_every_ms", "from 100 to"},
		{pause, ``, "", ""},
		{pause, `{"memory": "no"}`, "memory", "true or false"},
		{snapshot, `{"memory": false, "name": "before é *.>"}`, "", ""},
		{snapshot, `{"name": "a\nb"}`, "name", "control character"},
		{snapshot, `{"name": "` + strings.Repeat("x", 129) + `"}`, "name", "128 at most"},
		{fork, ``, "", ""},
		{fork, `{"count": 100}`, "", ""},
		{fork, `{"count": 0}`, "count", "from 1 to 100"},
		{fork, `{"count": 101}`, "count", "from 1 to 100"},
		{fork, `{"count": 1.5}`, "count", "whole number"},
		{rollback, `{"snapshot": "s"}`, "", ""},
		{rollback, ``, "snapshot", "is missing"},
		{rollback, `{"snapshot": ""}`, "snapshot", "is empty"},
	} {
		err := c.parse(c.body)
		refusal, refused := errors.AsType[*schema.Error](err)
		if refused != (c.field != "") || refused && (refusal.Field != c.field || !strings.Contains(refusal.Message, c.says)) {
			t.Errorf("%.80s: got %#v, want the field %q and the words %q", c.body, err, c.field, c.says)
		}
	}
}

func TestAJobFromASnapshotHasADisk(t *testing.T) {
	if !(schema.Request{Snapshot: "s"}).HasDisk() {
		t.Error("it has none")
	}
}
