package wire_test

import (
	"net/url"
	"path"
	"reflect"
	"strings"
	"testing"

	"github.com/sandfleet/sandfleet/internal/wire"
	"github.com/sandfleet/sandfleet/schema"
)

// What names a call's target comes through a URL or a NATS envelope unchanged, or is refused.
func FuzzTarget(f *testing.F) {
	f.Add(`{"to":"session.write","id":"s","path":"a/b","user":"root","mode":"0644","metadata":{"k":"v"},"digest":"sha256:0"}`)
	f.Add("a/../b")
	f.Add("k=v,k=w,=%2e\x00")
	f.Fuzz(func(t *testing.T, text string) {
		var upload, again wire.Upload
		if err := schema.Unmarshal([]byte(text), &upload); err == nil {
			written, _ := wire.Marshal(upload) // it was read from JSON
			if err := schema.Unmarshal(written, &again); err != nil || again.Path != upload.Path || again.LayerTarget != upload.LayerTarget {
				t.Errorf("%q came back as %+v, with error %v", text, again, err)
			}
		} else if wire.Refusal(err).Code != schema.CodeInvalidRequest {
			t.Errorf("%q is refused with %v", text, err)
		}
		if wire.OpSessionWrite.CheckPath(text) == nil && (!strings.HasPrefix(path.Join("/root", text)+"/", "/root/") || strings.Contains(text, "\x00")) {
			t.Errorf("the path %q is accepted", text)
		}
		if sent, err := url.Parse("/v1/" + wire.Segment(text)); text != "" && (err != nil || sent.Path != "/v1/"+text || path.Dir(sent.EscapedPath()) != "/v1") {
			t.Errorf("the segment %q arrives as %v, with error %v", text, sent, err)
		}
		pairs := strings.Split(text, ",")
		if labels, err := wire.ParseLabels(pairs); err == nil {
			found, want := map[string]bool{}, map[string]bool{}
			for key, value := range labels {
				found[key+"="+value] = true
			}
			for _, pair := range pairs {
				want[pair] = true
			}
			if !reflect.DeepEqual(found, want) {
				t.Errorf("%q gives the labels %q", pairs, labels)
			}
		}
	})
}
