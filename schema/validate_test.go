package schema_test

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"reflect"
	"strings"
	"testing"

	"github.com/sandfleet/sandfleet/schema"
)

type refusalCase struct{ body, field, says string }

func checkRefusals[T any](t *testing.T, parse func([]byte) (T, error), cases []refusalCase) {
	t.Helper()
	for _, c := range cases {
		_, err := parse([]byte(c.body))
		refusal, ok := errors.AsType[*schema.Error](err)
		if !ok {
			t.Errorf("%.80s: got %v, want a refusal", c.body, err)
			continue
		}
		if refusal.Code != schema.CodeInvalidRequest || refusal.Field != c.field || !strings.Contains(refusal.Message, c.says) {
			t.Errorf("%.80s: got %+v at %q, want %q at %q", c.body, refusal, refusal.Field, c.says, c.field)
		}
	}
}

// with returns a valid request plus the given members.
func with(members string) string { return `{"code": "", ` + members + `}` }

func many(n int, format string) string {
	items := make([]string, n)
	for i := range items {
		items[i] = fmt.Sprintf(format, i)
	}
	return strings.Join(items, ",")
}

func TestMalformedJSONIsRefused(t *testing.T) {
	checkRefusals(t, schema.ParseRequest, []refusalCase{
		{``, "code", "is missing"},
		{`{"code": null}`, "code", "is missing"},
		{`print(1)`, "", "line 1, column 1"},
		{`[]`, "", "is a list; it must be a JSON object"},
		{`{'code': 1}`, "", "double quotes"},
		{"{\"code\": \"a\nb\"}", "", `an escape such as \n`},
		{`{"code": "a`, "", "ends where a closing quote"},
		{`{"code": "\x"}`, "", "a JSON escape"},
		{`{"code": "",}`, "", "column 13"},
		{"{\"code\": \"\"}\n{}", "", "line 2, column 1"},
		{"{\"code\": \"\"}\x00", "", "the end of its one object"},
		{"\xff\xfe{\x00", "", "UTF-16"},
		{"{\"code\": \"\xff\"}", "code", "not valid Unicode"},
		{`{"code": "\ud800"}`, "code", "not valid Unicode"},
		{with(`"code": ""`), "code", "twice"},
		{with(`"env": {"A": "", "\u0041": ""}`), "env.A", "twice"},
		{with(`"queue_timeout_ms": 01`), "", "well-formed number"},
		{with(`"args": ` + strings.Repeat("[", 1e6)), "args[0]", "is a list; it must be a string"},
	})
}

func TestUnknownFieldNamesTheLikelyOne(t *testing.T) {
	checkRefusals(t, schema.ParseRequest, []refusalCase{
		{with(`"limits": {"timeout": 5}`), "limits.timeout", "limits.timeout_ms?"},
		{with(`"limits": {"memory": 5}`), "limits.memory", "limits.memory_mb?"},
		{with(`"timeout": 5`), "timeout", "limits.timeout_ms"},
		{with(`"timeoutMs": 5`), "timeoutMs", "limits.timeout_ms"},
		{with(`"lang": "bash"`), "lang", "language?"},
		{with(`"lamguage": "bash"`), "lamguage", "language?"},
		{with(`"environment": {}`), "environment", "env?"},
		{with(`"files": [{"path": "a", "content": ""}]`), "files[0].content", "files[0].text?"},
		{`{"Code": ""}`, "Code", "code?"},
		{with(`"zzz\n": 1`), `"zzz\n"`, "use one of code, language"},
	})
}

func TestBadValuesAreRefused(t *testing.T) {
	checkRefusals(t, schema.ParseRequest, []refusalCase{
		{`{"code": 1}`, "code", "is a number; it must be a string"},
		{with(`"tier": "strongest"`), "tier", "process, container, microvm"},
		{with(`"language": "js"`), "language", "did you mean javascript"},
		{with(`"image": "a.>"`), "image", `"a.>"`},
		{with(`"retry": "no"`), "retry", "true or false"},
		{with(`"limits": {"timeout_ms": 0}`), "limits.timeout_ms", "is 0; use a value from 1"},
		{with(`"limits": {"cpus": -1}`), "limits.cpus", "is -1"},
		{with(`"limits": {"memory_mb": 1.5}`), "limits.memory_mb", "whole number"},
		{with(`"limits": {"cpu_ms": 1e999}`), "limits.cpu_ms", "+Inf"},
		{with(`"stdin": "a", "stdin_base64": "YQ=="`), "stdin_base64", "keep one"},
		{with(`"stdin_base64": "*"`), "stdin_base64", "not base64"},
		{with(`"args": ["a", "\u0000"]`), "args[1]", "NUL"},
		{with(`"args": [null]`), "args[0]", "is null"},
		{with(`"args": ["` + strings.Repeat("a", 128<<10) + `"]`), "args[0]", "131071"},
		{with(`"args": [` + many(11, `"%0100000d"`) + `]`), "args", "over 1048576"},
		{with(`"env": {"A=B": ""}`), "env", `"A=B"`},
		{with(`"env": {"": ""}`), "env", `""`},
		{with(`"env": {"A": 1}`), "env.A", "must be a string"},
		{with(`"env": {"A": "\u0000"}`), "env.A", "NUL"},
		{with(`"env": {` + many(1025, `"V%d": ""`) + `}`), "env", "more than 1024"},
		{with(`"context": "a"`), "context", "session"},
		{with(`"cases": []`), "cases", "at least one"},
		{with(`"cases": [{}], "stdin": "a"`), "stdin", "each of cases"},
		{with(`"cases": [{}, {"args": ["\u0000"]}]`), "cases[1].args[0]", "NUL"},
		{with(`"cases": [` + many(1001, `{"stdin": "%d"}`) + `]`), "cases", "more than 1000"},
	})
}

func TestBadCommandsUsersAndModesAreRefused(t *testing.T) {
	cases := []refusalCase{
		{`{"command": null}`, "code", `or "command" in its place`},
		{`{"command": []}`, "command", "is empty"},
		{`{"command": [""]}`, "command[0]", "name an executable"},
		{`{"command": "ls -l"}`, "command", "is a string; it must be a list"},
		{`{"command": ["ls", "\u0000"]}`, "command[1]", "NUL"},
		{`{"command": ["ls"], "code": "1"}`, "command", "along with code"},
		{`{"command": ["ls"], "language": "bash"}`, "language", "only to code"},
		{`{"command": [` + many(4097, `"%d"`) + `]}`, "command", "more than 4096"},
		{`{"command": [` + many(6, `"%0100000d"`) + `], "args": [` + many(6, `"%0100000d"`) + `]}`, "args", "over 1048576"},
		{`{"cmd": ["ls"]}`, "cmd", "command?"},
		{with(`"workdir": "/"`), "workdir", "cwd?"},
		{with(`"user": "Root"`), "user", "did you mean root"},
		{with(`"user": 0`), "user", "must be a string"},
		{with(`"disk": 4096`), "disk", "true or false"},
		{with(`"cwd": "a\u0000"`), "cwd", "NUL"},
		{with(`"cwd": "` + strings.Repeat("a/", 513) + `"`), "cwd", "1024"},
		{with(`"files": [{"path": "a", "mode": 755}]`), "files[0].mode", "must be a string"},
	}
	for _, mode := range []string{"4755", "0788", "rwx", "+x", "-1", "0o755", " 755"} {
		cases = append(cases, refusalCase{with(`"files": [{"path": "a", "mode": "` + mode + `"}]`), "files[0].mode", `such as "0755"`})
	}
	checkRefusals(t, schema.ParseRequest, cases)
	checkRefusals(t, schema.ParseCell, cases)
}

func TestPerm(t *testing.T) {
	for mode, want := range map[string]fs.FileMode{"755": 0o755, "0644": 0o644, "0777": 0o777, "000": 0} {
		if got, ok := (schema.InputFile{Mode: mode}).Perm(); !ok || got != want {
			t.Errorf("%s: got %v, %v", mode, got, ok)
		}
	}
	if _, ok := (schema.InputFile{}).Perm(); ok {
		t.Error("a file with no mode has permissions")
	}
}

// A stored idempotency key holds the digest of this encoding.
func TestAFirstReleaseRequestEncodesAsItDid(t *testing.T) {
	for _, body := range []string{
		`{"code":""}`,
		`{"code":"1","language":"bash","tier":"process","image":"base","args":["a"],"env":{"A":"b"},` +
			`"files":[{"path":"a","text":"b"},{"path":"c","base64":"YQ=="}],"collect":["*"],"limits":{"timeout_ms":1},` +
			`"queue_timeout_ms":1,"idempotency_key":"k","retry":false,"warm":false,"network":"n","cases":[{"stdin":"1","args":[]}]}`,
	} {
		req, err := schema.ParseRequest([]byte(body))
		if got := string(mustMarshal(t, req)); err != nil || got != body {
			t.Errorf("got %s, %v\nwant %s", got, err, body)
		}
	}
}

func TestBadPathsAreRefused(t *testing.T) {
	checkRefusals(t, schema.ParseRequest, []refusalCase{
		{with(`"files": [{"text": ""}]`), "files[0].path", "is missing"},
		{with(`"files": [{"path": "../x"}]`), "files[0].path", "../x"},
		{with(`"files": [{"path": "/etc/x"}]`), "files[0].path", "relative"},
		{with(`"files": [{"path": "a/"}]`), "files[0].path", "file's name"},
		{with(`"files": [{"path": "."}]`), "files[0].path", "file's name"},
		{with(`"files": [{"path": "` + strings.Repeat("a", 256) + `"}]`), "files[0].path", "255"},
		{with(`"files": [{"path": "./main.py"}]`), "files[0].path", "program's own file"},
		{with(`"language": "bash", "files": [{"path": "main.sh/x"}]`), "files[0].path", "program's own file"},
		{with(`"files": [{"path": "a/b"}, {"path": "a//b"}]`), "files[1].path", "same as files[0]"},
		{with(`"files": [{"path": "a/b"}, {"path": "a"}]`), "files[0].path", "folder in the place of files[1]"},
		{with(`"files": [{"path": "a", "text": "a", "base64": "YQ=="}]`), "files[0].base64", "keep one"},
		{with(`"collect": ["../*"]`), "collect[0]", "inside"},
		{with(`"collect": ["*", "x*["]`), "collect[1]", "no valid glob"},
		{with(`"collect": ["{a,b"]`), "collect[0]", "no valid glob"},
	})
}

func TestCellsAndSessionsRefuseWhatMakesNoSenseThere(t *testing.T) {
	session := schema.Session{Tier: schema.TierProcess, Limits: schema.DefaultLimits()}
	admit := func(body []byte) (schema.Request, error) {
		cell, err := schema.ParseCell(body)
		return cell, cmp.Or(err, session.Admit(cell))
	}
	checkRefusals(t, admit, []refusalCase{
		{with(`"tier": "microvm"`), "tier", `the session has "process"`},
		{with(`"network": "github"`), "network", "create the session"},
		{with(`"tier": "process", "limits": {"memory_mb": 64}`), "limits.memory_mb", "is 64, but the session has 512"},
		{with(`"cases": [{}]`), "cases", "one-shot"},
		{with(`"context": "a b"`), "context", `"a b"`},
	})
	checkRefusals(t, schema.ParseSessionRequest, []refusalCase{
		{`{"idle_timeout": 1}`, "idle_timeout", "idle_timeout_ms?"},
		{`{"lifetime_ms": 0}`, "lifetime_ms", "is 0"},
		{`{"code": ""}`, "code", "not a known field"},
		{`{"tier": "vm"}`, "tier", "microvm"},
	})
}

func TestWhatCallersMaySend(t *testing.T) {
	no := false
	for body, want := range map[string]schema.Request{
		`{"code": ""}`:                           {},
		"\ufeff{\r\n\t\"code\": \"é\"\r\n}\r\n":  {Code: "é"},
		`{"code": "\ud83d\ude00\u0000\/\ufffd"}`: {Code: "😀\x00/\ufffd"},
		with(`"tier": null, "retry": false`):     {Retry: &no},
		with(`"limits": {"timeout_ms": 1.5e3}`):  {Limits: schema.Limits{TimeoutMS: 1500}},
		with(`"stdin_base64": "YQ"`):             {StdinBytes: []byte("a")},
		with(`"stdin_base64": "YW\nI=\n"`):       {StdinBytes: []byte("ab")},
		with(`"files": [{"path": "./main.sh"}]`): {Files: []schema.InputFile{{Path: "./main.sh"}}},
		with(`"collect": ["**/*.{a,b}", "[{]"]`): {Collect: []string{"**/*.{a,b}", "[{]"}},
		with(`"cases": [{}, {"args": []}]`):      {Cases: []schema.Case{{}, {Args: []string{}}}},

		`{"command": ["ls", ""], "files": [{"path": "main.py", "mode": "755"}]}`: {Command: []string{"ls", ""}, Files: []schema.InputFile{{Path: "main.py", Mode: "755"}}},
		with(`"command": ["id"], "user": "root", "disk": true, "cwd": "../x"`):   {Command: []string{"id"}, User: schema.Root, Disk: true, Cwd: "../x"},
	} {
		got, err := schema.ParseRequest([]byte(body))
		if err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%s: got %+v, %v; want %+v", body, got, err, want)
		}
	}
	if _, err := schema.ParseSessionRequest(nil); err != nil {
		t.Errorf("a session with no body: %v", err)
	}
}
