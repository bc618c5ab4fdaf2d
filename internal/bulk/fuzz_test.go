package bulk_test

import (
	"bytes"
	"encoding/json"
	"io"
	"reflect"
	"testing"

	"github.com/sandfleet/sandfleet/internal/bulk"
)

// Whatever encoding/json reads is read as the same value, and written as the same bytes. A ~ stands for a run of text.
func FuzzLongStrings(f *testing.F) {
	example, _ := json.Marshal(documentOf("~"))
	example = bytes.ReplaceAll(example, []byte(`"fg=="`), []byte(`"QUJD"`))
	for _, unit := range []string{"QUJD", `\ud83d\ude00é<`, `\ud83d`, "\xff"} {
		f.Add(example, []byte(unit), uint8(9))
		f.Add([]byte(`{"request":{"code":"a~","files":[{"base64":"~"}]}}`), []byte(unit), uint8(13))
	}
	f.Fuzz(func(t *testing.T, data, unit []byte, doublings uint8) {
		run := bytes.Repeat(unit, min(1<<(doublings%14), 64<<10/max(len(unit), 1)))
		data = bytes.Replace(data, []byte("~"), run, 4)
		var got, want document
		if err := bulk.Decode(bytes.Clone(data), &got); json.Unmarshal(data, &want) != nil {
			return
		} else if err != nil || !reflect.DeepEqual(got, want) {
			t.Fatalf("%.300q gives the error %v, or another value", data, err)
		}
		plain, _ := json.Marshal(want) // it was read from JSON
		encoded, err := bulk.EncodeForHTML(got)
		if err != nil {
			t.Fatal(err)
		}
		if written, err := io.ReadAll(encoded.Reader()); err != nil || !bytes.Equal(bytes.TrimSpace(written), plain) || encoded.Size() != int64(len(written)) {
			t.Fatalf("wrote %.300q with error %v, want %.300q", written, err, plain)
		}
	})
}
