package rootfs

import (
	"errors"
	"io/fs"
	"strings"
)

// mountPoints are real folders in every root, parents first. Were one a link,
// the image could steer a mount that a tier makes from the host.
var mountPoints = []string{"dev", "etc", "home", "home/user", "proc", "run", "run/sandfleet", "sys", "tmp"}

// Finish adds what every sandbox expects: its mount points, and regular files
// in /etc that name the user and the host. Call it after the last layer.
func (t *Tree) Finish() error {
	for _, dir := range mountPoints {
		if err := t.makeDir(dir); err != nil {
			return err
		}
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
		if err := errors.Join(t.root.RemoveAll(name), t.writeFile(name, 0o644, strings.NewReader(text))); err != nil {
			return err
		}
	}
	return t.restoreDirTimes()
}

func (t *Tree) shell() string {
	if t.Executable("/bin/bash") {
		return "/bin/bash"
	}
	return "/bin/sh"
}

// withUser returns an account file in which user replaces any entry that has
// its name or its id. An image without the file starts from root's entry.
func (t *Tree) withUser(name, root, user string) (string, error) {
	name, err := t.resolve(name)
	if err != nil {
		return "", err
	}
	data, err := t.root.ReadFile(name)
	if errors.Is(err, fs.ErrNotExist) {
		data, err = []byte(root), nil
	}
	var kept []string
	for line := range strings.SplitSeq(string(data), "\n") {
		if fields := strings.Split(line, ":"); len(fields) > 2 && fields[0] != "user" && fields[2] != "1000" {
			kept = append(kept, line)
		}
	}
	return strings.Join(append(kept, user, ""), "\n"), err
}

// restoreDirTimes keeps caches valid that go by a folder's time, as fontconfig's does.
func (t *Tree) restoreDirTimes() error {
	for name, when := range t.dirTimes {
		if info, err := t.root.Lstat(name); err != nil || !info.IsDir() {
			continue // a higher layer replaced it
		}
		if err := t.root.Chtimes(name, when, when); err != nil {
			return err
		}
	}
	return nil
}
