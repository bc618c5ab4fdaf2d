package sandboxtest

import (
	"archive/tar"
	"os"
	"testing"

	"github.com/sandfleet/sandfleet/schema"
	"github.com/sandfleet/sandfleet/worker/internal/engine"
)

// preloaded has a library that is cut short, and so ends whatever loads it. The agent
// has a loader only where cgo is on.
func (h host) preloaded(t *testing.T, base layer) {
	library := base.named(t, "libc.so.6")
	files := map[string][]byte{"/etc/ld.so.preload": []byte("/cut.so\n"), "/cut.so": library[:4096]}
	r, _ := h.load(t, false, base, packLayer(t, files, nil))
	for _, disk := range []bool{false, false, true} {
		if result := r.run(t, schema.Request{Command: []string{"cat"}, Disk: disk}); result.Signal != "SIGBUS" && result.Signal != "SIGSEGV" {
			t.Errorf("with disk %v, the program did not load the library, or the agent did: %+v", disk, result.Outcome)
		}
	}
}

const showRights = `
for program in setuid capable; do
	/app/$program /proc/self/status | while read -r name first second rest; do
		case $name in
		Uid:|Gid:) [[ $first == "$second" && $first != 0 ]] && echo -n "same " ;;
		CapEff:) echo $((16#$first)) ;;
		esac
	done
done`

func (h host) noRoot(t *testing.T, base layer) {
	cat, err := os.ReadFile(basePrograms[3])
	must(t, err)
	// The capability is CAP_SETUID, in effect from the start.
	const capability = "\x01\x00\x00\x02\x80\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00"
	r, _ := h.load(t, false, base, packLayer(t,
		map[string][]byte{"/app/setuid": cat, "/app/capable": cat, "/etc/passwd": []byte("user:x:0:0::/:/bin/sh\n"), "/etc/group": []byte("user:x:0:\n")},
		map[string]*tar.Header{"/app/setuid": {Mode: 0o6755}, "/app/capable": {Mode: 0o755, PAXRecords: map[string]string{"SCHILY.xattr.security.capability": capability}}}))
	for _, disk := range []bool{false, false, true} {
		job := engine.Job{Request: schema.Request{Language: schema.Bash, Code: showRights, Disk: disk}}
		check{stdout: "same same 0\nsame same 0\n"}.verify(t, r.runJob(t.Context(), t, job))
	}
	// With this call, which an agent may have, a program could make itself root in a new namespace.
	const clone3 = "import ctypes, errno; ctypes.CDLL(None, use_errno=True).syscall(435, 0, 0); print(errno.errorcode[ctypes.get_errno()])"
	check{stdout: "ENOSYS\n"}.verify(t, r.run(t, python(clone3)))
}
