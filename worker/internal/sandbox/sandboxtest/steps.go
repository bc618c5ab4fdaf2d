package sandboxtest

import (
	"archive/tar"
	"bytes"
	"io"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"github.com/sandfleet/sandfleet/internal/session"
	"github.com/sandfleet/sandfleet/schema"
)

func shellStep(user, script string) session.Step {
	return session.Step{Args: []string{"/bin/sh", "-ec", script}, Env: map[string]string{"PATH": "/usr/sbin:/usr/bin:/bin"}, Dir: "/", User: user}
}

// step runs one that must work, and checks what it streams.
func (n notebook) step(t *testing.T, step session.Step, stdout string) {
	t.Helper()
	var streamed string
	outcome, err := n.RunStep(t.Context(), step, func(e schema.Event) { streamed += e.Text })
	must(t, err)
	check{stdout: stdout}.verify(t, schema.Result{Outcome: outcome})
	equal(t, "the stream", streamed, stdout)
}

// tarOf gives each regular file its own name as content.
func tarOf(t *testing.T, headers ...tar.Header) *bytes.Buffer {
	var packed bytes.Buffer
	archive := tar.NewWriter(&packed)
	for _, h := range headers {
		var content string
		if h.Typeflag == 0 {
			content = h.Name
		}
		h.Size = int64(len(content))
		must(t, archive.WriteHeader(&h))
		_, err := io.WriteString(archive, content)
		must(t, err)
	}
	must(t, archive.Close())
	return &packed
}

func (r rig) steps(t *testing.T) {
	n := r.open(t, schema.SessionRequest{Limits: schema.Limits{TimeoutMS: 60_000 * r.Slow, DiskMB: 16}})
	t.Run("HaveOnlyTheirOwnVariables", func(t *testing.T) {
		n.step(t, session.Step{Args: []string{"/usr/bin/env"}, Env: map[string]string{"A": "b"}, Dir: "/"}, "A=b\nHOME=/root\n")
	})
	t.Run("ScriptInANewFolder", func(t *testing.T) {
		n.step(t, session.Step{Args: []string{"/bin/sh"}, Script: "pwd; /bin/cat; /usr/bin/id -u", Dir: "/new/folder", User: "user"}, "/new/folder\n1000\n")
	})
	t.Run("LeaveNoProcess", func(t *testing.T) {
		n.step(t, shellStep("", "setsid sleep 9999 >/dev/null 2>&1 & echo $! >/pid"), "")
		n.step(t, shellStep("", "test ! -e /proc/$(cat /pid)"), "")
	})
	t.Run("FailWithTheEndOfTheirOutput", func(t *testing.T) {
		outcome, err := n.RunStep(t.Context(), shellStep("", "seq 9999; exit 3"), nil)
		must(t, err)
		exitsWith(3)(t, schema.Result{Outcome: outcome})
		equal(t, "length", len(outcome.Stdout), session.StepTailBytes)
		equal(t, "it is the end", strings.HasSuffix(outcome.Stdout, "\n9999\n"), true)
	})
	t.Run("Accounts", n.stepAccounts)
	t.Run("Unpack", n.unpack)
	t.Run("NeedRoot", func(t *testing.T) {
		s, err := r.engine.Open(t.Context(), schema.SessionRequest{}, nil, false)
		must(t, err)
		defer s.Close()
		_, err = s.RunStep(t.Context(), shellStep("user", "true"), nil)
		refused(t, "step", err, schema.CodeForbidden)
		refused(t, "unpack", s.Unpack(t.Context(), session.Destination{Path: "/tmp"}, tarOf(t)), schema.CodeForbidden)
	})
}

func (n notebook) stepAccounts(t *testing.T) {
	for _, user := range []string{"absent", "root:absent", "70000"} {
		_, err := n.RunStep(t.Context(), shellStep(user, "true"), nil)
		refused(t, user, err, schema.CodeInvalidRequest)
	}
	if !n.rig.can.Owners {
		t.Skip("an ordinary user's worker has one id")
	}
	n.step(t, shellStep("", "echo app:x:1200:1300::/srv/app:/bin/sh >>/etc/passwd; echo extra:x:1400:app >>/etc/group"), "")
	for user, want := range map[string]string{
		"app": "1200 1300 1400 /srv/app", "1200": "1200 1300 1400 /srv/app", "app:extra": "1200 1400 /srv/app", "77:88": "77 88 /", "77": "77 0 /",
	} {
		n.step(t, shellStep(user, "echo $(id -u) $(id -G) $HOME; ! touch /etc/mine 2>/dev/null"), want+"\n")
	}
	if n.rig.Image != "" {
		claim := shellStep("", "! grep -s ^user: /etc/passwd /etc/group /etc/shadow /etc/gshadow")
		claim.FreeUser = true
		n.step(t, claim, "")
		n.step(t, shellStep("user", "echo $(id -u) $HOME"), "1000 /home/user\n")
	}
}

func (n notebook) unpack(t *testing.T) {
	unpack := func(to session.Destination, headers ...tar.Header) error {
		return n.Unpack(t.Context(), to, tarOf(t, headers...))
	}
	netRaw := "\x01\x00\x00\x02\x00\x20" + strings.Repeat("\x00", 14)
	must(t, unpack(session.Destination{Path: "/made/top"},
		tar.Header{Name: "deep/tool", Mode: 0o4750, Uid: 7, Gid: 8, ModTime: time.Unix(1e9, 0), PAXRecords: map[string]string{
			"SCHILY.xattr.user.note": "kept", "SCHILY.xattr.security.capability": netRaw, "SCHILY.xattr.trusted.note": "dropped",
		}},
		tar.Header{Name: "deep", Typeflag: tar.TypeDir, Mode: 0o711, ModTime: time.Unix(1e9, 0)},
		tar.Header{Name: ".", Typeflag: tar.TypeDir, Mode: 0o751},
		tar.Header{Name: "twin", Typeflag: tar.TypeLink, Linkname: "deep/tool"},
		tar.Header{Name: "link", Typeflag: tar.TypeSymlink, Linkname: "/tmp"},
		tar.Header{Name: "link/through", Mode: 0o644},
		tar.Header{Name: "../../up", Mode: 0o644},
	))
	n.step(t, shellStep("", "cd /made/top; stat -c %a .; stat -c '%a %Y' deep; stat -c '%a %Y %h' twin; cat twin /tmp/through up"),
		"751\n711 1000000000\n4750 1000000000 2\ndeep/toollink/through../../up")

	for _, to := range []string{"/made/renamed", "/made/renamed", "/made/top"} {
		must(t, unpack(session.Destination{Path: to, Lone: true, Owner: "user"}, tar.Header{Name: "one", Mode: 0o644}))
	}
	must(t, unpack(session.Destination{Path: "/made/by/id", Owner: "55"}))
	must(t, unpack(session.Destination{Path: "/"}, tar.Header{Name: ".", Typeflag: tar.TypeDir}, tar.Header{Name: "proc/new"}, tar.Header{Name: "dev/new"}))
	n.step(t, shellStep("user", "cat /made/renamed /made/top/one; test ! -e /dev/new"), "oneone")
	if n.rig.can.Owners {
		n.step(t, shellStep("", "cd /made; echo $(stat -c %u:%g top/twin renamed top by by/id)"), "7:8 1000:1000 0:0 55:55 55:55\n")
	}
	if n.rig.can.Owners && n.rig.Isolation != "runsc" {
		n.step(t, shellStep("", `python3 -c 'import os; print(*sorted(os.listxattr("/made/top/twin")))'`), "security.capability user.note\n")
	}

	refused(t, "a file over a folder", unpack(session.Destination{Path: "/made"}, tar.Header{Name: "top"}), schema.CodeInvalidRequest)
	refused(t, "into /dev", unpack(session.Destination{Path: "/dev/shm"}), schema.CodeInvalidRequest)
	refused(t, "an unknown owner", unpack(session.Destination{Path: "/made", Owner: "absent"}), schema.CodeInvalidRequest)
	broken := io.MultiReader(io.LimitReader(tarOf(t, tar.Header{Name: "cut"}), 1024), iotest.ErrReader(io.ErrUnexpectedEOF))
	equal(t, "a broken source", n.Unpack(t.Context(), session.Destination{Path: "/made"}, broken), io.ErrUnexpectedEOF)

	var large bytes.Buffer
	must(t, tar.NewWriter(&large).WriteHeader(&tar.Header{Name: "large", Size: 20 << 20}))
	large.WriteString(strings.Repeat("x", 20<<20))
	refused(t, "too much", n.Unpack(t.Context(), session.Destination{Path: "/made"}, &large), schema.CodeTooLarge)
}
