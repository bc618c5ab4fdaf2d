package dockerfile

import (
	"errors"
	"fmt"
	"io/fs"
	"reflect"
	"strings"
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"golang.org/x/text/encoding/unicode"
)

func fleet(name string) (v1.Config, error) {
	switch name {
	case "base":
		return v1.Config{Env: []string{"PATH=/bin", "LANG=C"}, Cmd: []string{"bash"}}, nil
	case "triggers":
		return v1.Config{OnBuild: []string{"RUN make"}}, nil
	}
	return v1.Config{}, fmt.Errorf("no image is named %q", name)
}

func plan(t *testing.T, text string, options Options) []*Stage {
	t.Helper()
	options.Image, options.Architecture = fleet, "amd64"
	stages, err := Plan([]byte(text), options)
	if err != nil {
		t.Fatal(err)
	}
	return stages
}

func equal[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("%s is\n%#v, want\n%#v", what, got, want)
	}
}

func TestVariablesHaveDockersScopes(t *testing.T) {
	stages := plan(t, `ARG FROM=base WIDE=top
ARG HIDDEN=top
FROM --platform=$BUILDPLATFORM $FROM AS first
ARG WIDE
ARG TARGETARCH UNSET
ARG GIVEN=default BOTH=$GIVEN-$WIDE
ENV PATH=/opt:$PATH LANG=new WAS=$LANG SEEN="[$HIDDEN] ${UNSET:-none}"
FROM first
RUN echo $BOTH
`, Options{Args: map[string]string{"GIVEN": "given", "UNDECLARED": "x"}})
	last := stages[1]
	equal(t, "the image's variables", last.Config.Env, []string{"PATH=/opt:/bin", "LANG=new", "WAS=C", "SEEN=[] none"})
	equal(t, "the step", *last.Steps[0].Run, Run{Args: []string{"/bin/sh", "-c", "echo $BOTH"}, Dir: "/", Env: map[string]string{
		"PATH": "/opt:/bin", "LANG": "new", "WAS": "C", "SEEN": "[] none", "WIDE": "top", "TARGETARCH": "amd64", "GIVEN": "given", "BOTH": "given-top",
	}})
}

func TestOnlyTheStagesThatTheTargetNeedsArePlanned(t *testing.T) {
	const text = `FROM base AS Tools
FROM missing AS unused
FROM scratch AS data
FROM tools AS app
ENV LANG=app
COPY --from=2 a b
COPY --from=DATA a b
COPY --from=base a b
FROM app
`
	stages := plan(t, text, Options{Target: "App"})
	if len(stages) != 3 {
		t.Fatalf("%d stages, want 3", len(stages))
	}
	tools, data, app := stages[0], stages[1], stages[2]
	equal(t, "the bases", []Source{tools.From, data.From, app.From}, []Source{{Image: "base"}, {}, {Stage: tools}})
	for i, want := range []Source{{Stage: data}, {Stage: data}, {Image: "base"}} {
		equal(t, app.Steps[i].Text, app.Steps[i].Copy.From, want)
	}
	equal(t, "the parent's variables", tools.Config.Env, []string{"PATH=/bin", "LANG=C"})
	equal(t, "the variables of scratch", data.Config.Env, []string{"PATH=" + defaultPath})
	equal(t, "the stages with no target", len(plan(t, text, Options{})), 4)
}

func TestRun(t *testing.T) {
	for text, want := range map[string]Run{
		`RUN ["ls", "$HOME"]`:                                 {Args: []string{"ls", "$HOME"}},
		"RUN a \\\n# why\n\n  b":                              {Args: []string{"/bin/sh", "-c", "a   b"}},
		"SHELL [\"bash\", \"-ec\"]\nRUN a":                    {Args: []string{"bash", "-ec", "a"}},
		"RUN <<-END\n\ta $X\n\tb\n\tEND":                      {Args: []string{"/bin/sh", "-c", "a $X\nb\n"}},
		"RUN cat <<A >a && cat <<'B' >b\n1\nA\n2\nB":          {Args: []string{"/bin/sh", "-c", "cat <<A >a && cat <<'B' >b\n1\nA\n2\nB"}},
		"RUN <<END\n#! /usr/bin/env -S python3 -u\npass\nEND": {Args: []string{"/usr/bin/env", "-S python3 -u"}, Script: "#! /usr/bin/env -S python3 -u\npass\n"},
	} {
		got := *plan(t, "FROM base\n"+text, Options{})[0].Steps[0].Run
		want.Env, want.Dir = got.Env, "/"
		equal(t, text, got, want)
	}
}

func TestCopy(t *testing.T) {
	for text, want := range map[string]Copy{
		"COPY a b":                                {Patterns: []string{"a"}, To: "/app/b"},
		"COPY --link --chown=$LANG:7 *.py .":      {Patterns: []string{"*.py"}, To: "/app", IntoFolder: true, Owner: "C:7"},
		`COPY --exclude=*.o ["a b", "/c d/"]`:     {Patterns: []string{"a b"}, Exclude: []string{"*.o"}, To: "/c d", IntoFolder: true},
		"COPY --parents a/b ../../x":              {Patterns: []string{"a/b"}, To: "/x", IntoFolder: true, Parents: true},
		"ADD a.tgz b":                             {Patterns: []string{"a.tgz"}, To: "/app/b", Unpack: true},
		"ADD --unpack=false a.tgz b":              {Patterns: []string{"a.tgz"}, To: "/app/b"},
		"COPY <<a <<'b' ./\n'$LANG'\na\n$LANG\nb": {Texts: []Text{{"a", "'C'\n"}, {"b", "$LANG\n"}}, To: "/app", IntoFolder: true},
	} {
		equal(t, text, *plan(t, "FROM base\nWORKDIR /app\n"+text, Options{})[0].Steps[1].Copy, want)
	}
	for change, want := range map[string]fs.FileMode{"0600": 0o600, "+x": 0o755, "4755": 0o755 | fs.ModeSetuid, "u=rwX,go=": 0o600} {
		equal(t, change, plan(t, "FROM base\nCOPY --chmod="+change+" a b", Options{})[0].Steps[0].Copy.Chmod(0o644), want)
	}
}

const everything = `FROM base AS one
WORKDIR /app
USER node:staff
WORKDIR src
RUN <<END
make
END
FROM one
COPY --from=one \
  a b
LABEL lang=$LANG
EXPOSE 80 53/UDP
VOLUME /data
STOPSIGNAL SIGINT
HEALTHCHECK NONE
ENTRYPOINT serve
`

func TestTheConfigurationFollowsTheInstructions(t *testing.T) {
	stages := plan(t, everything, Options{})
	steps := stages[0].Steps
	equal(t, "the folders", []Folder{*steps[0].Folder, *steps[1].Folder}, []Folder{{"/app", ""}, {"/app/src", "node:staff"}})
	equal(t, "the run", []any{steps[2].Line, steps[2].Run.Dir, steps[2].Run.User}, []any{5, "/app/src", "node:staff"})
	equal(t, "the configuration", stages[1].Config, v1.Config{
		Env: []string{"PATH=/bin", "LANG=C"}, User: "node:staff", WorkingDir: "/app/src", Entrypoint: []string{"/bin/sh", "-c", "serve"},
		Labels: map[string]string{"lang": "C"}, ExposedPorts: map[string]struct{}{"80/tcp": {}, "53/udp": {}},
		Volumes: map[string]struct{}{"/data": {}}, StopSignal: "SIGINT", Healthcheck: &v1.HealthConfig{Test: []string{"NONE"}},
	})
}

func TestHowTheFileWasSavedChangesNothing(t *testing.T) {
	meaning := func(text string) []*Stage {
		stages := plan(t, text, Options{})
		for _, stage := range stages {
			for i := range stage.Steps {
				stage.Steps[i].Line, stage.Steps[i].Text = 0, ""
			}
		}
		return stages
	}
	windows := strings.ReplaceAll(everything, "\n", "\r\n")
	wide, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(windows)
	for name, text := range map[string]string{
		"CRLF": windows, "CR": strings.ReplaceAll(everything, "\n", "\r"), "a byte order mark": "\ufeff" + everything, "UTF-16": wide,
		"lower case":  strings.NewReplacer("FROM", "from", "AS", "as", "RUN", "run", "COPY", "Copy", "WORKDIR", "workdir", "NONE", "none").Replace(everything),
		"blank lines": "\n\n" + strings.ReplaceAll(everything, "\nUSER", "\n \n\n  USER") + "\n\n", "no last line end": strings.TrimSpace(everything),
	} {
		equal(t, name, meaning(text), meaning(everything))
	}
}

func TestARefusalNamesItsLine(t *testing.T) {
	big := "FROM base\nENV a=" + strings.Repeat("x", 10_000) + "\n"
	ports := make([]int, mostSettings+1)
	for i := range ports {
		ports[i] = i
	}
	for _, c := range []struct {
		text string
		line int
		says string
	}{
		{"FROM\u00a0base", 1, `"FROM\u00a0base" is no instruction`},
		{"FROM base\nRUN <<EOT\ntrue\nEOT \n", 2, "no space before or after"},
		{"FROM base\n\nRUNN a", 3, "unknown instruction: RUNN"},
		{"RUN a\nFROM base", 1, "only ARG"},
		{"FROM base" + strings.Repeat("\nWORKDIR "+strings.Repeat("d", 200), 30), 22, "a path of 4095 bytes"},
		{"FROM base\nEXPOSE " + strings.Trim(fmt.Sprint(ports), "[]"), 2, "10000 labels, ports and volumes"},
		{"FROM base\nSHELL [" + strings.Repeat(`"a",`, mostShell) + `"a"]`, 2, "100 words"},
		{"FROM base\nONBUILD RUN a\nFROM base", 2, "ONBUILD is not supported"},
		{"FROM triggers", 1, "ONBUILD"},
		{"FROM base\nRUN --mount=type=cache,target=/x a", 2, "RUN --mount is not"},
		{"FROM base\nRUN --network=host a", 2, "RUN --network is not"},
		{"FROM base\nRUN []", 2, "needs a command"},
		{"FROM base\nRUN <<END\na", 2, "unterminated"},
		{"FROM base\nADD https://example.com/a /", 2, "use RUN"},
		{"FROM base\nARG U=https://example.com/a\nADD $U /", 3, "use RUN"},
		{"FROM base\nCOPY --chmod=77777 a b", 2, "--chmod=77777"},
		{"FROM base\nCOPY --chmod=big a b", 2, "--chmod=big"},
		{"FROM base AS a\nCOPY --from=a x y", 2, "no stage that comes before"},
		{"FROM base\nCOPY --from=-1 x y", 2, "no stage that comes before"},
		{"FROM base\nCOPY --from=$NONE x y", 2, "names nothing"},
		{"FROM base AS a\nFROM base AS A", 2, "also named"},
		{"FROM nothing AS a\nFROM base\nCOPY --from=a x y", 1, `no image is named "nothing"`},
		{"FROM $NONE", 1, "$NONE is empty"},
		{"FROM --platform=linux/arm64 base", 1, "builds for linux/amd64"},
		{"FROM base\nENV a=${b:?unset}", 2, "b: unset"},
		{big + "ENV a=$a$a", 3, "more than 16384 bytes"},
		{big + "LABEL a=" + strings.Repeat("$a", 20_000), 3, "could expand"},
		{big + "LABEL a=${a//x/${a//x/$a}}", 3, "could expand"},
		{strings.Repeat("FROM base\n", MaxStages+1), MaxStages + 1, "64 stages"},
		{"FROM base\n" + strings.Repeat("RUN a\n", MaxInstructions), MaxInstructions + 1, "1000 instructions"},
		{"", 1, "no instructions"},
		{"ARG a", 0, "no FROM"},
		{"FROM base\x00", 0, "save it as UTF-8"},
		{strings.Repeat("\n", MaxBytes+1), 0, "may have 1048576"},
	} {
		_, err := Plan([]byte(c.text), Options{Image: fleet, Architecture: "amd64"})
		line := 0
		if placed, ok := errors.AsType[*Error](err); ok {
			line = placed.Line
		}
		if err == nil || line != c.line || !strings.Contains(err.Error(), c.says) {
			t.Errorf("%.60q: %v; want line %d and %q", c.text, err, c.line, c.says)
		}
	}
}
