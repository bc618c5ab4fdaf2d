package schema

import (
	"cmp"
	"regexp"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

// Validate checks a one-shot request, and returns an *Error for its first fault.
func (r Request) Validate() error {
	if r.Context != "" {
		return invalid("context", "names an interpreter of a session; remove it, or run the code in a session")
	}
	return cmp.Or(r.validateProgram(r.CodeFile()), first(
		checkPlacement(r.Tier, r.Image, r.Network),
		checkOrigin(r.Snapshot, r.Image),
		checkLabels(r.Labels),
		checkSet("", "queue_timeout_ms", r.QueueTimeoutMS),
		r.checkCases(),
		r.checkGrading(),
	))
}

// validateProgram checks what jobs and cells share. ownFile is where the code is saved.
func (r Request) validateProgram(ownFile string) error {
	return cmp.Or(first(
		checkLanguage("language", r.Language),
		checkStdin("", r.Stdin, r.StdinBytes),
		checkEnv(r.Env),
		r.checkCommand(),
		checkArgs("args", r.Args, r.bytesBeforeArgs()),
		checkUser(r.User),
		checkText("cwd", r.Cwd, maxPathBytes),
		checkFilesAt("files", r.Files, ownFile),
		checkGlobs(r.Collect),
		checkAbsolute("fetch", r.Fetch),
		checkText("idempotency_key", r.IdempotencyKey, maxKeyBytes),
		r.CompileLimits.check("compile_limits."),
	), r.Limits.Validate())
}

func (r Request) checkCommand() *Error {
	switch {
	case r.Command == nil:
		return nil
	case r.Code != "":
		return invalid("command", "is set along with code; keep one of them, or send the code in files")
	case r.Language != "":
		return invalid("language", "applies only to code; remove it, since command names what to run")
	case len(r.Command) == 0:
		return invalid("command", `is empty; list an executable and its arguments, such as ["ls", "-l"]`)
	case r.Command[0] == "":
		return invalid("command[0]", "is empty; it must name an executable")
	}
	return checkArgs("command", r.Command, envBytes(r.Env))
}

// bytesBeforeArgs is what the environment and the command take of the room for arguments.
func (r Request) bytesBeforeArgs() int {
	n := envBytes(r.Env)
	for _, word := range r.Command {
		n += len(word)
	}
	return n
}

func (r Request) checkCases() *Error {
	switch {
	case r.Cases == nil:
		return nil
	case len(r.Cases) == 0:
		return invalid("cases", "is empty; give at least one case, or leave it out to run the program once")
	case r.Stdin != "" || len(r.StdinBytes) > 0:
		return invalid("stdin", "would reach no case; put it in each of cases")
	}
	err, used := checkCount("cases", "cases", len(r.Cases)), r.bytesBeforeArgs()
	for i := 0; i < len(r.Cases) && err == nil; i++ {
		c, prefix := r.Cases[i], index("cases", i)+"."
		err = cmp.Or(checkStdin(prefix, c.Stdin, c.StdinBytes), checkArgs(prefix+"args", c.Args, used))
	}
	return err
}

// Validate returns an *Error for the request's first fault.
func (r SessionRequest) Validate() error {
	return cmp.Or(
		first(checkPlacement(r.Tier, r.Image, r.Network), checkEnv(r.Env), checkMetadata(r.Metadata)),
		r.Limits.Validate(),
		r.Lifetimes.Validate(),
		first(
			checkOrigin(r.Snapshot, r.Image),
			checkChoice("on_idle", r.OnIdle, []OnIdle{IdleDelete, IdlePause}),
			checkSet("", "snapshot_every_ms", r.SnapshotEveryMS),
			checkLabels(r.Labels),
			checkText("idempotency_key", r.IdempotencyKey, maxKeyBytes),
			r.Ports.check(),
			r.Egress.check("egress."),
		),
	)
}

// Validate returns an *Error for a lifetime out of bounds.
func (l Lifetimes) Validate() error {
	return first(checkSet("", "idle_timeout_ms", l.IdleTimeoutMS), checkSet("", "lifetime_ms", l.LifetimeMS), checkSet("", "pause_after_ms", l.PauseAfterMS))
}

// Validate returns an *Error for a limit out of bounds.
func (l Limits) Validate() error { return first(l.check("limits.")) }

func (l Limits) check(prefix string) *Error {
	return cmp.Or(
		checkSet(prefix, "timeout_ms", l.TimeoutMS),
		checkSet(prefix, "cpu_ms", l.CPUMS),
		checkSet(prefix, "cpus", l.CPUs),
		checkSet(prefix, "memory_mb", l.MemoryMB),
		checkSet(prefix, "processes", l.Processes),
		checkSet(prefix, "disk_mb", l.DiskMB),
		checkSet(prefix, "output_bytes", l.OutputBytes),
	)
}

func checkPlacement(tier Tier, image, network string) *Error {
	return cmp.Or(checkChoice("tier", tier, Tiers()), checkName("image", image), checkText("network", network, maxNameBytes))
}

func checkUser(user User) *Error { return checkChoice("user", user, []User{Unprivileged, Root}) }

func checkChoice[T ~string](field string, value T, choices []T) *Error {
	if value == "" || slices.Contains(choices, value) {
		return nil
	}
	names := make([]string, len(choices))
	for i, choice := range choices {
		names[i] = string(choice)
	}
	hint := ""
	if guess := likely(string(value), names); guess != "" {
		hint = " (did you mean " + guess + "?)"
	}
	return invalid(field, "is %s; use one of %s%s", quote(string(value)), strings.Join(names, ", "), hint)
}

var namePattern = regexp.MustCompile(`^[A-Za-z0-9_][A-Za-z0-9._:/@-]*$`)

func checkName(field, name string) *Error {
	if name == "" || len(name) <= maxNameBytes && namePattern.MatchString(name) {
		return nil
	}
	return invalid(field, "is %s; use at most %d letters, digits and ._:/@-, beginning with a letter or digit", quote(name), maxNameBytes)
}

// checkText admits what can stand in a C string and in JSON alike.
func checkText(field, text string, most int) *Error {
	switch {
	case len(text) > most:
		return invalid(field, "is %d bytes long; shorten it to %d at most", len(text), most)
	case strings.ContainsRune(text, 0):
		return invalid(field, "holds a NUL byte; remove it, or pass such data through stdin or a file")
	case !utf8.ValidString(text):
		return notText(field)
	}
	return nil
}

func checkStdin(prefix, text string, raw []byte) *Error {
	if text != "" && len(raw) > 0 {
		return invalid(prefix+"stdin_base64", "is set along with stdin; keep one of them")
	}
	return nil
}

func envBytes(env map[string]string) (n int) {
	for name, value := range env {
		n += len(name) + len(value)
	}
	return n
}

func checkEnv(env map[string]string) *Error { return checkVariables("env", env) }

func checkVariables(field string, env map[string]string) *Error {
	if err := checkCount(field, field, len(env)); err != nil {
		return err
	}
	for name, value := range env {
		unfit := func(r rune) bool {
			return r == '=' || r == utf8.RuneError || unicode.IsSpace(r) || unicode.IsControl(r)
		}
		if name == "" || len(name) > maxFileNameBytes || strings.ContainsFunc(name, unfit) {
			return invalid(field, "has the name %s; a name is 1 to %d bytes with no =, space or control character", quote(name), maxFileNameBytes)
		}
		if err := checkText(member(field, name), value, maxExecString-len(name)-1); err != nil {
			return err
		}
	}
	return checkExecTotal(field, envBytes(env))
}

// checkArgs counts the arguments on top of the bytes that are used already.
func checkArgs(field string, args []string, used int) *Error {
	err := checkCount(field, "args", len(args))
	for i := 0; i < len(args) && err == nil; i++ {
		err, used = checkText(index(field, i), args[i], maxExecString), used+len(args[i])
	}
	return cmp.Or(err, checkExecTotal(field, used))
}

func checkExecTotal(field string, n int) *Error {
	if n > maxExecTotal {
		return invalid(field, "brings the arguments and env to %d bytes, over %d; pass large values through stdin or a file", n, maxExecTotal)
	}
	return nil
}

func checkMetadata(metadata map[string]string) *Error {
	if n := envBytes(metadata); n > maxMetadataBytes {
		return invalid("metadata", "holds %d bytes; shorten it to %d at most", n, maxMetadataBytes)
	}
	return checkCount("metadata", "metadata", len(metadata))
}
