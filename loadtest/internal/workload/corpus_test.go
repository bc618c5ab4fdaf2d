package workload

import (
	"slices"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
)

const (
	first  = `{"name": "é", "request": {"code": "a\nb"}, "expect": {"status": "ok"}}`
	second = `{"name": "two", "request": {"code": "c"}, "expect": {}}`
	both   = "[[case]]\nname = 'é'\nrequest.code = '''\na\nb'''\nexpect.status = 'ok'\n[[case]]\nname = 'two'\nrequest.code = 'c'\nexpect = {}\n"
)

func TestCorpusAsEditorsSaveIt(t *testing.T) {
	windows := func(text string) string { return "\uFEFF" + strings.ReplaceAll(text, "\n", "\r\n") }
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(first + "\r\n" + second)
	if err != nil {
		t.Fatal(err)
	}
	for name, text := range map[string]string{
		"no final newline.jsonl": first + "\n" + second,
		"blank lines.jsonl":      "\n" + first + "\n \t\n\n" + second + "\n\n",
		"windows.jsonl":          windows(first + "\n" + second + "\n"),
		"joined.jsonl":           windows(first+"\n") + windows(second+"\n"),
		"utf-16.jsonl":           utf16,
		"indented.json":          strings.ReplaceAll(first+second, ", ", ",\n  "),
		"array.json":             "[\n" + first + ",\n" + second + "\n]\n",
		"plain.toml":             both,
		"WINDOWS.TOML":           windows(both),
	} {
		cases, err := parseCorpus(name, []byte(text))
		if err != nil || len(cases) != 2 {
			t.Errorf("%s: %d cases, %v", name, len(cases), err)
			continue
		}
		if got := []string{cases[0].Name, get[string](cases[0].request, "code"), cases[1].Name}; !slices.Equal(got, []string{"é", "a\nb", "two"}) {
			t.Errorf("%s: read %q", name, got)
		}
	}
}

func TestBadCorpusNamesThePlaceAndTheFix(t *testing.T) {
	expecting := func(expect string) string { return `{"request": {}, "expect": {` + expect + `}}` }
	for _, c := range []struct{ file, text, want string }{
		{"a.jsonl", " \n", "no cases"},
		{"a.jsonl", first + "\n\n{oops\n", "line 3: not JSON"},
		{"a.jsonl", first + "\n" + first[:30], "line 2: not JSON"},
		{"a.jsonl", first + "\n{\"name\": \"\xe9\"}", "line 2 is not UTF-8"},
		{"a.jsonl", first + "\n7", "line 2: a case is an object"},
		{"a.jsonl", `{"code": "1"}`, `line 1: no "request"`},
		{"a.jsonl", `{"request": {}, "expects": {}}`, `no "expect"`},
		{"a.jsonl", expecting(`"stdot_lacks": "x"`), `expect.stdot_lacks: an answer has no field "stdot"`},
		{"a.jsonl", expecting(`"stdout_has": 3`), "want a text or a list"},
		{"a.jsonl", expecting(`"runs": 0`), "want 1 or more"},
		{"a.jsonl", expecting(`"http": "400"`), "expect.http: want a value of type int"},
		{"a.jsonl", expecting(`"files": ["a"]`), "want texts by path"},
		{"a.jsonl", `{"request": {}, "expect": {}, "repeat": {"stdin": ["x"]}}`, "repeat.stdin: want a text and a count"},
		{"a.jsonl", `{"request": {}, "expect": {}, "repeat": {"stdin": ["x", 9000000000000]}}`, "lower the count"},
		{"a.txt", both, "name it *.toml"},
		{"a.toml", "[[case]]\nname = \n", "line 2"},
		{"a.toml", both + "[[case]]\nname = 'x'\n", `case 3: no "request"`},
	} {
		if _, err := parseCorpus(c.file, []byte(c.text)); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%q: got %v, want %q", c.text, err, c.want)
		}
	}
}
