package schema_test

import (
	"bytes"
	"math/rand/v2"
	"reflect"
	"runtime"
	"testing"

	"github.com/sandfleet/sandfleet/schema"
)

// bodies has a valid example of each kind of body. A ~ stands for a run of text.
var bodies = []struct {
	example string
	check   func(*testing.T, []byte)
}{
	{`{"code":"~","stdin_base64":"~","env":{"A":"~"},"files":[{"path":"a/b","base64":"~"}],"collect":["**/*.png"],"limits":{"cpus":0.5}}`, checkBody(schema.Request.Validate)},
	{`{"code":"~","cases":[{"stdin":"~","expected":"~"},{"expected_base64":""}]}`, checkBody(schema.Request.Validate)},
	{`{"code":"~","context":"one"}`, checkBody(schema.Request.ValidateCell)},
	{`{"tier":"process","labels":{"k":"v"},"env":{"A":"~"},"idle_timeout_ms":1e3,"egress":{"deny":["*","10.0.0.0/8"],"allow":["*.a.test"]},"ports":{"host":"localhost:${PORT}"}}`, checkBody(schema.SessionRequest.Validate)},
	{`{"lifetime_ms":1000}`, checkBody(schema.Lifetimes.Validate)},
	{`{"name":"first","memory":false}`, checkBody(schema.SnapshotRequest.Validate)},
	{`{"count":2}`, checkBody(schema.ForkRequest.Validate)},
	{`{"snapshot":"one"}`, checkBody(schema.RollbackRequest.Validate)},
	{`{"name":"app","dockerfile":"FROM base\nRUN ~","build_args":{"A":"b"}}`, checkBody(schema.ImageRequest.Validate)},
	{`{"command":["sh","-c","~"],"terminal":{"rows":24,"cols":80}}`, checkBody(schema.CommandRequest.Validate)},
	{`{"text":"~"}`, checkBody(schema.Input.Validate)},
	{`{"signal":"SIGTERM"}`, checkBody(schema.SignalRequest.Validate)},
	{`{"from":"3","wait_ms":10}`, checkBody(schema.Reading.Validate)},
	{`{"path":"/tmp","recursive":true}`, checkBody(schema.WatchRequest.Validate)},
	{`{"mode":"0644","metadata":{"k":"v"}}`, checkBody(schema.FileOptions.Validate)},
	{`{"port":8000}`, checkBody(schema.PortRequest.Validate)},
}

// Every body takes bounded memory, and reads the same in place as from a copy. It gets
// a refusal that is fit to show, or is accepted again once it has been written back.
func FuzzBody(f *testing.F) {
	for kind, body := range bodies {
		f.Add(uint8(kind), []byte(body.example), []byte("QUJD"), uint8(0))
	}
	d := dice{rand.New(rand.NewPCG(7, 8))}
	for _, unit := range []string{"QUJD", `QU\nJD`, `\ud83d\ude00é`, `\ud83d`, "\xff"} {
		f.Add(uint8(0), []byte(bodies[0].example), []byte(unit), uint8(13))
		f.Add(uint8(2), []byte("{\n\"code\":\"~\"\n\"context\"}"), []byte(unit), uint8(9))
		f.Add(uint8(0), mustMarshal(f, d.request()), []byte(unit), uint8(0))
	}
	f.Add(uint8(0), []byte(`{"code":"1","cases":[~{}]}`), []byte("{},"), uint8(13))
	f.Fuzz(func(t *testing.T, kind uint8, body, unit []byte, doublings uint8) {
		run := bytes.Repeat(unit, min(1<<(doublings%14), 64<<10/max(len(unit), 1)))
		bodies[int(kind)%len(bodies)].check(t, bytes.Replace(body, []byte("~"), run, 4))
	})
}

func checkBody[T any](validate func(T) error) func(*testing.T, []byte) {
	return func(t *testing.T, body []byte) {
		var got, inPlace, again T
		var before, after runtime.MemStats
		sent := bytes.Clone(body)
		runtime.ReadMemStats(&before)
		err := schema.Unmarshal(body, &got)
		runtime.ReadMemStats(&after)
		if took := int(after.TotalAlloc - before.TotalAlloc); took > 16*len(body)+8<<20 || !bytes.Equal(body, sent) {
			t.Fatalf("a body of %d bytes took %d, or was changed", len(body), took)
		}
		checkRefusalIsFit(t, err)
		other := schema.UnmarshalInPlace(sent, &inPlace)
		checkRefusalIsFit(t, other)
		if (err == nil) != (other == nil) || err == nil && !reflect.DeepEqual(got, inPlace) {
			t.Fatalf("%.300q gives the error %v, and in place %v, or another value", body, err, other)
		}
		if err == nil {
			err = validate(got)
		}
		if checkRefusalIsFit(t, err); err != nil {
			return
		}
		written := mustMarshal(t, got)
		if err = schema.Unmarshal(written, &again); err == nil {
			err = validate(again)
		}
		if err != nil || !bytes.Equal(written, mustMarshal(t, again)) {
			t.Fatalf("%.300q was accepted, and as %.300q gives the error %v, or another value", body, written, err)
		}
	}
}
