package rootfs

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
)

// userID is the uid and the gid that programs run under.
const userID = 1000

const mostAccountBytes = 4 << 20

// mountPoints are real folders in every root, parents first. Were one a link,
// the image could steer a mount that a tier makes from the host.
var mountPoints = []string{"dev", "etc", "home", "home/user", "proc", "run", "run/sandfleet", "sys", "tmp"}

// sudoers keeps the caller's variables, since those lead to the network's proxy.
const sudoers = `Defaults !env_reset, !env_delete, always_set_home, !use_pty, !lecture, !fqdn
user ALL=(ALL:ALL) NOPASSWD: ALL
`

// Finish adds what every sandbox expects: its mount points, and regular files
// in /etc that name the user and the host. Call it after the last layer. On an
// Overlay, all of these end up in the upper folder.
func (t Tree) Finish() error {
	times := dirTimes{}
	for _, dir := range mountPoints {
		if err := makeDir(t.path(dir)); err != nil {
			return err
		}
		times.note(t.path(dir))
	}
	passwd, err := t.withUser("etc/passwd", "root:x:0:0:root:/root:/bin/sh", "user:x:1000:1000::/home/user:"+t.shell())
	if err != nil {
		return err
	}
	group, err := t.withUser("etc/group", "root:x:0:", "user:x:1000:")
	if err != nil {
		return err
	}
	for name, text := range map[string]string{
		"etc/passwd":      passwd,
		"etc/group":       group,
		"etc/hostname":    "sandbox\n",
		"etc/hosts":       "127.0.0.1 localhost sandbox\n::1 localhost ip6-localhost ip6-loopback\n",
		"etc/resolv.conf": "",
	} {
		if err := t.replace(t.path(name), text, 0o644, 0, 0); err != nil {
			return err
		}
	}
	if t.KeepOwners {
		if err := t.grantUser(); err != nil {
			return err
		}
	}
	return t.restore(times)
}

// path is for a name whose parents are among the mountPoints.
func (t Tree) path(name string) string { return filepath.Join(t.Dir, name) }

// replace puts a regular file at path, whatever was there.
func (t Tree) replace(path, text string, mode fs.FileMode, uid, gid int) error {
	if err := os.RemoveAll(path); err != nil {
		return err
	}
	err := errors.Join(os.WriteFile(path, []byte(text), 0o600), os.Chmod(path, mode))
	if err != nil || !t.KeepOwners {
		return err
	}
	return os.Chown(path, uid, gid)
}

func (t Tree) shell() string {
	if t.Executable("/bin/bash") {
		return "/bin/bash"
	}
	return "/bin/sh"
}

// withUser returns an account file in which user replaces any entry that has
// its name or its id. Where files keep their owners, another name for that id
// stays, after it. An image without the file starts from root's entry.
func (t Tree) withUser(name, root, user string) (string, error) {
	path, err := t.resolve(name)
	if err != nil {
		return "", err
	}
	data, err := readAccounts(path)
	if errors.Is(err, fs.ErrNotExist) {
		data, err = []byte(root), nil
	}
	var accounts strings.Builder
	accounts.WriteString(withEntry(data, user, func(fields []string) bool { return fields[0] == "user" || fields[2] == "1000" }))
	for line := range strings.SplitSeq(string(data), "\n") {
		if fields := strings.Split(line, ":"); t.KeepOwners && len(fields) > 2 && fields[0] != "user" && fields[2] == "1000" {
			accounts.WriteString(line + "\n")
		}
	}
	return accounts.String(), err
}

// readAccounts bounds a file that workers hold in memory, and copy for each sandbox.
func readAccounts(path string) ([]byte, error) {
	if info, err := os.Lstat(path); err == nil && info.Size() > mostAccountBytes {
		return nil, fmt.Errorf("its account file %q holds more than %d MiB", filepath.Base(path), mostAccountBytes>>20)
	}
	return os.ReadFile(path)
}

func withEntry(accounts []byte, entry string, replaces func(fields []string) bool) string {
	var kept []string
	for line := range strings.SplitSeq(string(accounts), "\n") {
		if fields := strings.Split(line, ":"); len(fields) > 2 && !replaces(fields) {
			kept = append(kept, line)
		}
	}
	return strings.Join(append(kept, entry, ""), "\n")
}

// grantUser gives the user a home, a share in /tmp and the use of sudo.
func (t Tree) grantUser() error {
	rules, err := t.resolve("etc/sudoers.d")
	if err != nil {
		return err
	}
	if err := makeDir(rules); err != nil {
		return err
	}
	rule := sudoers
	if shadow, err := t.resolve("etc/shadow"); err != nil || !isFile(shadow) {
		rule = "Defaults !pam_acct_mgmt\n" + rule // PAM would take the account for broken
	}
	return errors.Join(
		os.Chown(t.path("home/user"), userID, userID),
		os.Chmod(t.path("tmp"), fs.ModeSticky|0o777),
		t.replace(filepath.Join(rules, "sandfleet"), rule, 0o440, 0, 0),
		t.addShadow("etc/shadow", "user:*:::::::"),
		t.addShadow("etc/gshadow", "user:*::"))
}

func isFile(path string) bool {
	info, err := os.Lstat(path)
	return err == nil && info.Mode().IsRegular()
}

// addShadow adds an entry with no password, without which PAM takes the account
// for broken. An image that lacks the file does not get one.
func (t Tree) addShadow(name, entry string) error {
	path, err := t.resolve(name)
	if err != nil {
		return err
	}
	info, err := os.Lstat(path)
	if err != nil || !info.Mode().IsRegular() {
		return nil
	}
	data, err := readAccounts(path)
	if err != nil {
		return err
	}
	text := withEntry(data, entry, func(fields []string) bool { return fields[0] == "user" })
	owner := info.Sys().(*syscall.Stat_t)
	return t.replace(t.path(name), text, info.Mode().Perm(), int(owner.Uid), int(owner.Gid))
}
