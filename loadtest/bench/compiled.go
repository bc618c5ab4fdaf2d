package main

import (
	"context"
	"crypto/rand"
	"embed"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/sandfleet/sandfleet/schema"
	"github.com/sandfleet/sandfleet/vmimages"
)

//go:embed programs
var programs embed.FS

const (
	languagesImage = "languages"
	plainToolchain = "plain toolchain"
	bareExec       = "bare exec"
	// graph is the input of every program, and shortest what it prints before its nonce.
	graph, shortest = "5 5\n1 2 3\n2 3 4\n1 3 9\n3 4 1\n4 5 2\n", "1 5 7 "
)

// toolchain is how a person would compile and run a program, with the flags that the fleet uses.
type toolchain struct {
	language           schema.Language
	file, compile, run string
	most               float64
}

var toolchains = []toolchain{
	{schema.CPP, "main.cpp", "g++ -std=gnu++17 -O2 -pipe -pthread -o main main.cpp -fuse-ld=mold -Wl,--no-fork,--thread-count=1", "./main", 0.35},
	{
		schema.Java, "Main.java", "javac -J-XX:+UseSerialGC -J-XX:TieredStopAtLevel=1 -J-XX:-UsePerfData -J-Xms64m -proc:none -XDstringConcat=inline Main.java",
		"java -ea -XX:+UseSerialGC -XX:-UsePerfData Main", 0.5,
	},
	{schema.Go, "main.go", "go build -buildvcs=false -ldflags=-s -o main main.go", "./main", 1.1},
	{schema.Rust, "main.rs", "rustc --edition=2021 -O -C overflow-checks=on -C strip=debuginfo -C codegen-units=1 -o main main.rs", "./main", 1.1},
}

// program returns a text that no cache has seen, and what it prints.
func (t toolchain) program() (code, answer string) {
	text, _ := programs.ReadFile("programs/paths." + string(t.language) + ".txt")
	nonce := rand.Text()
	return strings.Replace(string(text), "NONCE", nonce, 1), shortest + nonce + "\n"
}

// build compiles a new program in a new folder, and returns that as programs see it.
func (t toolchain) build(ctx context.Context, r *root) (dir, answer string, err error) {
	code, answer := t.program()
	if dir, err = os.MkdirTemp(r.scratch, "job"); err == nil {
		err = os.WriteFile(filepath.Join(dir, t.file), []byte(code), 0o644)
	}
	if err != nil {
		return "", "", err
	}
	dir, argv := filepath.Join(r.inside, filepath.Base(dir)), strings.Fields("/usr/bin/"+t.compile)
	if said, err := r.bare(ctx, dir, argv, append(r.env(), "CGO_ENABLED=0")).CombinedOutput(); err != nil {
		return "", "", fmt.Errorf("%w: %s", err, said)
	}
	return dir, answer, nil
}

func (t toolchain) start(ctx context.Context, r *root, launch launcher, dir, answer string) error {
	argv := strings.Fields(t.run)
	if argv[0] != "./main" {
		argv[0] = "/usr/bin/" + argv[0]
	}
	command := launch(ctx, dir, argv, r.env())
	command.Stdin = strings.NewReader(graph)
	if printed, err := command.Output(); err != nil || string(printed) != answer {
		return fmt.Errorf("the program printed %q: %w", printed, err)
	}
	return nil
}

// submit returns how long the fleet's compiler ran.
func (t toolchain) submit(ctx context.Context, f *fleet, cases int) (time.Duration, error) {
	code, answer := t.program()
	result, err := f.Run(ctx, schema.Request{Language: t.language, Code: code, Cases: slices.Repeat([]schema.Case{{Stdin: graph, Expected: &answer}}, cases)})
	if err != nil || result.Status != schema.StatusOK {
		return 0, fmt.Errorf("it ended as %s, after %+v: %w", result.Status, result.Compile, err)
	}
	return time.Duration(result.Compile.Usage.WallMS * float64(time.Millisecond)), nil
}

// compiled gives both sides the toolchains of the languages image.
func (b *bench) compiled(ctx context.Context) error {
	scratch := b.launcher.Path("scratch")
	if err := os.MkdirAll(scratch, 0o755); err != nil {
		return err
	}
	r, err := b.mountImage(ctx, languagesImage, scratch)
	if errors.Is(err, vmimages.ErrNotInstalled) {
		b.table.skipped("compiled", "run `sandfleet image build languages`")
		return nil
	} else if err != nil {
		return err
	}
	for _, tier := range b.tiers {
		f, err := b.devOf(ctx, build{path: b.launcher.Sandfleet, image: languagesImage}, tier)
		if err != nil {
			return err
		}
		for _, t := range toolchains {
			err = errors.Join(err, b.compileAndRun(ctx, f, r, t))
		}
		if err = errors.Join(err, b.compiledCases(ctx, f, r, toolchains[0])); err != nil {
			return err
		}
	}
	return nil
}

// timed is one way to do a measure's work. It returns the time that is not to count.
type timed struct {
	name string
	do   func() (time.Duration, error)
}

// timeEach scores each way by its median, after two rounds that fill caches and pools.
func (b *bench) timeEach(what string, targets map[string]target, ways ...timed) error {
	const unmeasured, rounds = 2, 11
	all := make([]*contender, len(ways))
	for i, way := range ways {
		all[i] = &contender{name: way.name}
	}
	err := b.interleave(unmeasured+b.count(rounds), all, func(c *contender, round int) error {
		began := time.Now()
		aside, err := ways[slices.Index(all, c)].do()
		if round >= unmeasured {
			c.scores = append(c.scores, (time.Since(began)-aside).Seconds()*1000)
		}
		return err
	})
	if err == nil {
		b.compareAll(what, "ms", all, (*contender).median, targets)
	}
	return err
}

func (b *bench) compileAndRun(ctx context.Context, f *fleet, r *root, t toolchain) error {
	return b.timeEach(fmt.Sprintf("compile and run %s, %s", t.language, f.tier), map[string]target{plainToolchain: atMost(t.most)},
		timed{sandfleet, func() (time.Duration, error) {
			_, err := t.submit(ctx, f, 1)
			return 0, err
		}},
		timed{plainToolchain, func() (time.Duration, error) {
			dir, answer, err := t.build(ctx, r)
			if err == nil {
				err = t.start(ctx, r, r.bare, dir, answer)
			}
			return 0, err
		}})
}

// compiledCases counts all of the fleet's time but the compiler's own.
func (b *bench) compiledCases(ctx context.Context, f *fleet, r *root, t toolchain) error {
	const cases = 100
	dir, answer, err := t.build(ctx, r)
	if err != nil {
		return err
	}
	loop := func(launch launcher) func() (time.Duration, error) {
		return func() (_ time.Duration, err error) {
			for i := 0; i < cases && err == nil; i++ {
				err = t.start(ctx, r, launch, dir, answer)
			}
			return 0, err
		}
	}
	return b.timeEach(fmt.Sprintf("%d cases of %s, %s", cases, t.language, f.tier), map[string]target{bareExec: atMost(3), bubblewrap: below(1)},
		timed{sandfleet, func() (time.Duration, error) { return t.submit(ctx, f, cases) }},
		timed{bareExec, loop(r.bare)}, timed{bubblewrap, loop(r.bubblewrap)})
}
