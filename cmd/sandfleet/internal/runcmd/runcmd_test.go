package runcmd

import (
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/sandfleet/sandfleet/schema"
)

func TestProgramsAsEditorsSaveThem(t *testing.T) {
	for _, c := range []struct {
		name, source, code string
		language           schema.Language
	}{
		{"a.py", "\ufeffprint(1)\r\n", "print(1)\r\n", schema.Python},
		{"A.SH", "\ufeffecho 1\r\necho 2\r\n", "echo 1\r\necho 2\r\n", schema.Bash},
		{"a.js", "\xff\xfe\xe9\x00;\x00", "é;", schema.JavaScript},
		{"a", "\xfe\xff\x00\xe9", "é", schema.Python},
		{"tool", "#!/usr/bin/env bash\r\n", "#!/usr/bin/env bash\r\n", schema.Bash},
	} {
		var req schema.Request
		if err := SetProgram(&req, c.name, []byte(c.source)); err != nil || req.Code != c.code || req.Language != c.language {
			t.Errorf("%s: got %s %q, %v", c.name, req.Language, req.Code, err)
		}
	}
	for source, line := range map[string]string{"1\n# \xe9\n3\n": "2", "\ufeff\xe9": "1", "1\x00\n\x00": "1", "\x001\x00\n": "1"} {
		if err := SetProgram(&schema.Request{}, "a.py", []byte(source)); err == nil || !strings.Contains(err.Error(), "not UTF-8 text at line "+line) {
			t.Errorf("%q: got %v", source, err)
		}
	}
}

func TestConsolePrintsEachByteOnce(t *testing.T) {
	out := func(seq int64, attempt int, text string) schema.Event {
		return schema.Event{Type: schema.EventStdout, Seq: seq, Attempt: attempt, Text: text}
	}
	for name, c := range map[string]struct {
		events     []schema.Event
		dropped    int64
		want, note string
	}{
		"no events":       {nil, 0, "abyz", ""},
		"all events":      {[]schema.Event{out(1, 1, "ab"), out(2, 1, "yz")}, 0, "abyz", ""},
		"a gap":           {[]schema.Event{out(1, 1, "a"), out(3, 1, "y"), out(4, 1, "z")}, 0, "abyz", ""},
		"another attempt": {[]schema.Event{out(1, 1, "old"), out(2, 2, "a")}, 0, "oldabyz", "attempt 2"},
		"head only":       {[]schema.Event{out(1, 1, "a")}, 5, "abyz", "5 bytes"},
		"into the middle": {[]schema.Event{out(1, 1, "ab..")}, 5, "ab..yz", "3 bytes"},
		"into the tail":   {[]schema.Event{out(1, 1, "ab.....y")}, 5, "ab.....yz", ""},
	} {
		var stdout, stderr strings.Builder
		console := Console{Stdout: &stdout, Stderr: &stderr}
		for _, e := range c.events {
			_ = console.Event(e)
		}
		_ = console.Finish(schema.Result{Attempt: 1, Outcome: schema.Outcome{Stdout: "abyz", StdoutDroppedBytes: c.dropped}})
		if stdout.String() != c.want || !strings.Contains(stderr.String(), c.note) || (c.note == "") != (stderr.Len() == 0) {
			t.Errorf("%s: printed %q and %q", name, stdout.String(), stderr.String())
		}
	}
}

func TestSaverStaysInItsFolderAndKeepsEarlierPlots(t *testing.T) {
	outside := t.TempDir()
	var saved []string
	s := Saver{Dir: filepath.Join(outside, "out"), Saved: func(path string) { saved = append(saved, filepath.Base(path)) }}
	plot := []schema.Output{{"text/plain": json.RawMessage(`"1"`)}, {"image/png": json.RawMessage(`"UE5H"`)}}
	for range 2 {
		if err := s.Pictures(plot); err != nil {
			t.Fatal(err)
		}
	}
	err := s.Files([]schema.File{{Path: "../escape"}, {Path: "main.py"}, {Path: "deep/a.txt"}}, "main.py")
	if _, statErr := os.Stat(filepath.Join(outside, "escape")); err == nil || statErr == nil {
		t.Errorf("a path that leaves the folder gave %v", err)
	}
	if want := []string{"plot-1.png", "plot-2.png", "a.txt"}; !slices.Equal(saved, want) {
		t.Errorf("saved %v, want %v", saved, want)
	}
}

func TestWhereInputFilesGo(t *testing.T) {
	t.Chdir(t.TempDir())
	if err := (Saver{Dir: ".", Saved: func(string) {}}).Files([]schema.File{{Path: "in/a.csv"}, {Path: "k=v"}}, ""); err != nil {
		t.Fatal(err)
	}
	absolute, _ := filepath.Abs("in/a.csv")
	for spec, want := range map[string]string{
		"./in/a.csv": "in/a.csv", absolute: "a.csv", "in/a.csv=b.csv": "b.csv", "in": "in/a.csv", "in=data": "data/a.csv", "k=v": "k=v",
	} {
		if files, err := new(Inputs).Files(spec); err != nil || len(files) != 1 || files[0].Path != want {
			t.Errorf("%s: got %v, %v; want %s", spec, files, err, want)
		}
	}
}
