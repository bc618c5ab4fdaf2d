package e2bapi

import (
	"cmp"
	"context"
	_ "embed"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
)

const root = "root"

var (
	//go:embed scripts/step.sh
	stepScript string
	//go:embed scripts/link.sh
	linkScript string

	accountPattern = regexp.MustCompile(`^\w[\w.-]{0,31}(:\w[\w.-]{0,31})?$`)
	modePattern    = regexp.MustCompile(`^[0-7]{3,4}$`)
	envPattern     = regexp.MustCompile(`^\w[\w.-]*$`)
)

type step struct {
	Type      string   `json:"type"`
	Args      []string `json:"args"`
	Force     bool     `json:"force"`
	FilesHash string   `json:"filesHash"`
}

// arg is empty for one that was left out.
func (s step) arg(i int) string {
	if i < len(s.Args) {
		return s.Args[i]
	}
	return ""
}

// title leaves out the values of variables, which may be secret.
func (s step) title() string {
	words := []string{strings.ToUpper(s.Type)}
	for i, arg := range s.Args {
		if i == 0 || words[0] == "COPY" && i == 1 || words[0] == "ENV" && i%2 == 0 {
			words = append(words, arg)
		}
	}
	return brief(strings.Join(words, " "))
}

func (r *recipe) step(ctx context.Context, s step) error {
	switch {
	case len(s.Args) == 0:
		return invalid("it has no arguments")
	case slices.ContainsFunc(s.Args, func(arg string) bool { return strings.Contains(arg, "\x00") }):
		return invalid("it holds a NUL")
	}
	switch strings.ToUpper(s.Type) {
	case "RUN":
		return r.run(s.arg(0), cmp.Or(s.arg(1), r.account))
	case "COPY", "ADD":
		return r.copy(ctx, s)
	case "ENV", "ARG":
		return r.setEnv(s.Args)
	case "WORKDIR":
		r.setWorkdir(s.arg(0))
		return nil
	case "USER":
		return r.setUser(s.arg(0))
	}
	return unsupported("a step of the type " + strconv.Quote(brief(s.Type)))
}

func checkAccount(account string) error {
	if !accountPattern.MatchString(account) {
		return invalid("%.80q is no user; give a name or an id, and perhaps a colon and a group", account)
	}
	return nil
}

func (r *recipe) run(command, account string) error {
	r.script(account, stepScript, command, r.place())
	return checkAccount(account)
}

func (r *recipe) setEnv(pairs []string) error {
	if len(pairs)%2 != 0 {
		return invalid("each variable needs a name and a value")
	}
	words := []string{"ENV"}
	for pair := range slices.Chunk(pairs, 2) {
		if !envPattern.MatchString(pair[0]) {
			return invalid("%.80q is no name of a variable; use letters, digits and _.-", pair[0])
		}
		words = append(words, pair[0]+"="+expanding(pair[1]))
	}
	r.add(words...)
	return nil
}

func (r *recipe) setWorkdir(folder string) {
	if r.atHome {
		folder = "/" + folder
	}
	r.atHome = false
	r.as(r.account)
	r.add("WORKDIR", expanding(folder))
}

// setUser makes an account that is missing.
func (r *recipe) setUser(account string) error {
	name, _, _ := strings.Cut(account, ":")
	if _, err := strconv.Atoi(name); err != nil && name != root && name != userName {
		r.script(root, usualPath+`id -u "$1" >/dev/null 2>&1 || useradd -K UID_MIN=1001 -K GID_MIN=1001 --create-home --shell /bin/bash "$1"`, name)
	}
	r.account = account
	return checkAccount(account)
}

// copy takes all that was uploaded below the part of the source that has no wildcard.
func (r *recipe) copy(ctx context.Context, s step) error {
	to, owner, mode := s.arg(1), cmp.Or(s.arg(2), r.account), s.arg(3)
	switch err := checkAccount(owner); {
	case err != nil:
		return err
	case to == "":
		return invalid("it has no destination")
	case mode != "" && !modePattern.MatchString(mode):
		return invalid("the mode is %.20q; use one from 0o000 to 0o7777", mode)
	}
	files, err := findFiles(ctx, r.tenant, r.req.Tier, s.FilesHash)
	if err != nil || files.Digest == "" {
		return cmp.Or(err, invalid("its files have not been uploaded, or have expired; run the build again"))
	}
	if r.atHome && !path.IsAbs(to) && to[0] != '$' {
		to = homeOf(r.account) + "/" + to
	}
	from, _ := doublestar.SplitPattern(s.arg(0) + "/")
	if files.Link != "" && files.Name == path.Clean(from) {
		// COPY would follow it.
		r.script(root, usualPath+linkScript, files.Link, path.Base(files.Name), to, owner)
		return nil
	}
	if !slices.Contains(r.req.Context, files.Digest) {
		r.req.Context = append(r.req.Context, files.Digest)
	}
	words := []string{"COPY", "--chown=" + owner}
	if mode != "" {
		words = append(words, "--chmod="+mode)
	}
	r.add(append(words, list(literal(globEscapes.Replace(s.FilesHash+path.Clean("/"+from))), expanding(to)))...)
	return nil
}

func homeOf(account string) string {
	switch name, _, _ := strings.Cut(account, ":"); name {
	case root, "0":
		return "/root"
	case "1000":
		return home
	default:
		return "/home/" + name
	}
}
