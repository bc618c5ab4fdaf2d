package layer

import (
	"bytes"
	"context"
	_ "embed"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/sandfleet/sandfleet/internal/hosttest"
	"github.com/sandfleet/sandfleet/internal/snapshot"
	"github.com/sandfleet/sandfleet/internal/snapshot/snapshottest"
	"github.com/sandfleet/sandfleet/schema"
	"github.com/sandfleet/sandfleet/worker/internal/disk"
	"github.com/sandfleet/sandfleet/worker/internal/ids"
	"github.com/sandfleet/sandfleet/worker/internal/languages"
	"github.com/sandfleet/sandfleet/worker/internal/thread"
)

// userVariable is set once the tests have a mount namespace of their own, to "root" or "ordinary".
const userVariable = "SANDFLEET_TEST_USER"

var ordinary = os.Getenv(userVariable) == "ordinary"

func TestMain(m *testing.M) {
	if os.Getenv(userVariable) != "" {
		os.Exit(m.Run())
	}
	cmd := again(os.Geteuid(), os.Getegid(), os.Args[1:]...)
	cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
	if err := cmd.Run(); err != nil {
		fmt.Println(err)
		os.Exit(1)
	}
}

// again runs these tests as a user, who for an ordinary one is the root of a user namespace.
func again(uid, gid int, args ...string) *exec.Cmd {
	cmd := exec.Command("/proc/self/exe", args...)
	cmd.Env, cmd.SysProcAttr = append(os.Environ(), userVariable+"=root"), &syscall.SysProcAttr{Unshareflags: unix.CLONE_NEWNS}
	if uid != 0 {
		cmd.Env, cmd.SysProcAttr = append(cmd.Env, userVariable+"=ordinary"), asRootOf(uid, gid, 1)
		cmd.SysProcAttr.Cloneflags |= unix.CLONE_NEWNS
	}
	return cmd
}

func asRootOf(uid, gid, count int) *syscall.SysProcAttr {
	return &syscall.SysProcAttr{
		Cloneflags: unix.CLONE_NEWUSER, Credential: &syscall.Credential{NoSetGroups: true},
		UidMappings: []syscall.SysProcIDMap{{HostID: uid, Size: count}}, GidMappings: []syscall.SysProcIDMap{{HostID: gid, Size: count}},
	}
}

func TestAsAnOrdinaryUser(t *testing.T) {
	needRoot(t)
	if output, err := again(65534, 65534, "-test.run=EveryKind|StaysInside|MountPoints|Socket|Attribute|Mapping").CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
}

func needRoot(t testing.TB) {
	if ordinary {
		t.Skip("only root has owners and disks")
	}
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func says(t *testing.T, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Errorf("got the error %.500v, want one with %q", err, text)
	}
}

// refuses is says, for an error that the user is shown.
func refuses(t *testing.T, err error, text string) {
	t.Helper()
	if refusal, ok := errors.AsType[*schema.Error](err); !ok || !strings.Contains(refusal.Message, text) {
		t.Errorf("got the error %.500v, want a refusal with %q", err, text)
	}
}

func sameLines(t *testing.T, got, want string) {
	t.Helper()
	for sign, sides := range map[string][2]string{"unexpected": {got, want}, "missing": {want, got}} {
		other := strings.Split(sides[1], "\n")
		for line := range strings.SplitSeq(sides[0], "\n") {
			if !slices.Contains(other, line) {
				t.Errorf("%s: %s", sign, line)
			}
		}
	}
}

// host is an image, and a store.
type host struct {
	testing.TB
	image string
	store *snapshot.Store
}

func newHost(t testing.TB) host {
	h := host{t, t.TempDir(), snapshottest.New(t)}
	cmd := exec.Command("sh", "-ec", `umask 022; mkdir -p dev proc tmp home/user etc lib/removed/deep lib/emptied lib/now-a-file .`+languages.PlatformDir+`
		for f in etc/kept etc/changed etc/mode etc/marked etc/removed etc/now-a-folder lib/removed/deep/old lib/emptied/old lib/now-a-file/old; do echo $f > $f; done
		find . -exec touch -d @1000000000 {} +`)
	cmd.Dir = h.image
	must(t, cmd.Run())
	must(t, unix.Setxattr(h.image+"/etc/marked", "user.mark", []byte("1"), 0))
	return h
}

func (h host) on(t testing.TB) host { return host{t, h.image, h.store} }

// box is the volume of a sandbox.
type box struct {
	host
	Source
	index Index
	// free may be called before the test ends.
	free func()
}

// box is on a disk, unless the user is an ordinary one.
func (h host) box(mb int64) *box { return h.mount(mb, !ordinary) }

// inMemory is quicker to make.
func (h host) inMemory(mb int64) *box { return h.mount(mb, false) }

func (h host) mount(mb int64, onDisk bool) *box {
	h.Helper()
	volume := disk.Volume{Dir: h.TempDir(), SizeMB: mb, Writable: true, Sudo: true, Unshifted: ordinary}
	if onDisk {
		disks, err := disk.OpenFolder(h.TempDir())
		must(h, err)
		loop, err := disks.Attach(h.Context(), mb)
		hosttest.Need(h, err)
		defer loop.Close()
		volume.Device = loop.Name()
	}
	if !ordinary {
		claim, err := ids.Range()
		must(h, err)
		h.Cleanup(func() { _ = claim.Release() })
		volume.FirstID = claim.ID
	}
	b := &box{host: h, Source: Source{Volume: volume, Layers: []string{h.image}}}
	b.free = func() {
		_ = b.Dir.Close()
		_ = unix.Unmount(volume.Dir, unix.MNT_DETACH)
	}
	h.Cleanup(b.free)
	err := thread.Run(func() error { return errors.Join(unix.Unshare(unix.CLONE_FS), volume.Mount(b.Layers)) })
	must(h, err)
	b.Dir, err = os.Open(volume.Dir)
	must(h, err)
	return b
}

//go:embed testdata/files.py
var prelude string

// run runs Python as the sandbox's root, with the functions of files.py.
func (b *box) run(code string) string {
	b.Helper()
	cmd := exec.Command("/usr/bin/python3", "-IS", "-c", prelude+"\nos.fchdir(3); os.umask(0o22)\n"+code)
	for _, path := range []string{b.Volume.Root(), b.Volume.Shm()} {
		dir, err := os.Open(path)
		must(b, err)
		defer dir.Close()
		cmd.ExtraFiles = append(cmd.ExtraFiles, dir)
	}
	if root := b.Volume.FirstID + ids.Root; !ordinary {
		cmd.SysProcAttr = asRootOf(root, root, ids.Count)
	}
	output, err := cmd.CombinedOutput()
	if err != nil {
		b.Fatalf("%v\n%s", err, output)
	}
	return string(output)
}

func (b *box) withEveryKind() *box {
	b.Helper()
	b.run(map[bool]string{true: "every_kind(owners=False)", false: "every_kind(owners=True)"}[ordinary])
	return b
}

func (b *box) apply(layer []byte, shown ...MountPoint) error {
	return Apply(b.Context(), b.Volume, bytes.NewReader(layer), shown...)
}

var scope = snapshot.Scope{Tenant: "tenant", Tier: schema.TierProcess}

// take returns a snapshot of what export writes.
func (h host) take(export func(context.Context, snapshot.PartWriter) error) (snapshot.Manifest, error) {
	to := h.store.Begin(scope)
	defer to.Abort()
	if err := export(h.Context(), to.Part("files")); err != nil {
		return snapshot.Manifest{}, err
	}
	manifest, _, err := to.Commit(h.Context(), snapshot.Manifest{})
	return manifest, err
}

func (b *box) export(ctx context.Context, to snapshot.PartWriter) error {
	return b.index.Export(ctx, b.Source, to)
}

func (b *box) save() snapshot.Manifest {
	b.Helper()
	manifest, err := b.take(b.export)
	must(b, err)
	return manifest
}

func (h host) open(m snapshot.Manifest) io.ReadCloser {
	h.Helper()
	saved, err := h.store.Get(h.Context(), scope, m.ID)
	must(h, err)
	layer, err := saved.Open(h.Context(), "files")
	must(h, err)
	return layer
}

func (h host) read(m snapshot.Manifest) []byte {
	h.Helper()
	layer := h.open(m)
	defer layer.Close()
	data, err := io.ReadAll(layer)
	must(h, err)
	return data
}

// restore returns a new box with a snapshot's files.
func (h host) restore(m snapshot.Manifest, mb int64) *box {
	h.Helper()
	b, layer := h.box(mb), h.open(m)
	defer layer.Close()
	must(h, Apply(h.Context(), b.Volume, layer))
	return b
}

// settle waits for the tick of the clock after which no change can share a ctime with those so far.
func settle(t testing.TB) {
	var now, tick unix.Timespec
	must(t, unix.ClockGettime(unix.CLOCK_REALTIME, &now))
	for tick.Nano() <= now.Nano() {
		must(t, unix.ClockGettime(unix.CLOCK_REALTIME_COARSE, &tick))
	}
}
