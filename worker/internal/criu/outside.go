package criu

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"

	"github.com/sandfleet/sandfleet/worker/internal/cgroup"
)

const stateFormat, stateFile = 1, "sandfleet.json"

// state lists what a tree had from outside, by the names that CRIU's images have for them.
type state struct {
	Format int `json:"format"`
	// Mounts are the mount points whose content the host provides.
	Mounts []string `json:"mounts"`
	// Streams are the agent's standard input, output and error.
	Streams [3]string `json:"streams"`
	// Cgroups are the agent's entrances to the programs' cgroup.
	Cgroups []string `json:"cgroups"`
	// Shared has the path of each file that came with a fork of the shared template.
	Shared map[string]string `json:"shared,omitempty"`
	Held   cgroup.Share      `json:"held"`
}

func (s state) write(dir string) error {
	encoded, err := json.Marshal(s)
	return cmp.Or(err, os.WriteFile(filepath.Join(dir, stateFile), encoded, 0o600))
}

func readState(dir string) (s state, err error) {
	encoded, err := os.ReadFile(filepath.Join(dir, stateFile))
	if err != nil {
		return s, err
	}
	err = json.Unmarshal(encoded, &s)
	return s, err
}

// cgroupKey is what CRIU takes for the path of an entrance. Under that it passes a descriptor
// on. Under the whole name it would open the file again, with the sandbox's rights.
func cgroupKey(name string) string { return name[1:] }

// keys lists each name under which a descriptor is handed over.
func (s state) keys() []string {
	keys := slices.AppendSeq(s.Streams[:], maps.Keys(s.Shared))
	for _, name := range s.Cgroups {
		keys = append(keys, cgroupKey(name))
	}
	return keys
}

func mountKey(index int) string { return "mount" + strconv.Itoa(index) }

// survey describes a tree whose processes are frozen, and returns CRIU's options for it.
func survey(tree Tree) (s state, options []string, err error) {
	s = state{Format: stateFormat, Shared: map[string]string{}}
	agent := fmt.Sprint("/proc/", tree.PID)
	mounts, err := mountinfo.PidMountInfo(tree.PID) //nolint:staticcheck // its replacement only adds opening the file
	if err != nil {
		return s, nil, err
	}
	inside := map[uint64]bool{}
	for _, m := range mounts {
		if inside[uint64(m.ID)] = true; m.Mountpoint != "/" && tree.Provided(m) {
			options = append(options, "--external", fmt.Sprintf("mnt[%s]:%s", m.Mountpoint, mountKey(len(s.Mounts))))
			s.Mounts = append(s.Mounts, m.Mountpoint)
		}
	}
	for i := range s.Streams {
		if s.Streams[i], err = os.Readlink(fmt.Sprint(agent, "/fd/", i)); err != nil {
			return s, nil, err
		}
	}
	descriptors, _ := filepath.Glob(agent + "/fd/*")
	for _, link := range descriptors {
		var system unix.Statfs_t
		if unix.Statfs(link, &system) == nil && (system.Type == unix.CGROUP_SUPER_MAGIC || system.Type == unix.CGROUP2_SUPER_MAGIC) {
			key, _ := foreign(link, inside)
			s.Cgroups, options = append(s.Cgroups, key), append(options, "--external", key)
		}
	}
	for _, pid := range tree.Programs.Members() {
		mappings, _ := filepath.Glob(fmt.Sprint("/proc/", pid, "/map_files/*"))
		for _, link := range mappings {
			if key, is := foreign(link, inside); is && s.Shared[key] == "" {
				// Shared memory is on a mount of the kernel's own, and has no name there.
				if path, _ := os.Readlink(link); filepath.IsAbs(path) && !strings.HasSuffix(path, " (deleted)") {
					s.Shared[key], options = path, append(options, "--external", key)
				}
			}
		}
	}
	return s, options, nil
}

// foreign returns CRIU's name for the file behind a link in /proc, and whether it is on none of the sandbox's mounts.
func foreign(link string, inside map[uint64]bool) (key string, is bool) {
	var file unix.Statx_t
	if unix.Statx(unix.AT_FDCWD, link, 0, unix.STATX_INO|unix.STATX_MNT_ID, &file) != nil {
		return "", false
	}
	return fmt.Sprintf("file[%x:%x]", file.Mnt_id, file.Ino), !inside[file.Mnt_id]
}
