// Package cgroup limits and counts processes with cgroup v1 or v2.
//
// It reads and writes the few control files itself, because a group is made,
// read and removed for every job and general libraries parse every file.
package cgroup

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// layout gives a group's folder for each controller. Under v2 they are all one.
type layout struct {
	v2                         bool
	memory, pids, cpu, cpuacct string
	// freezer is empty for a group that cannot be frozen.
	freezer string
}

func unified(dir string) layout { return layout{true, dir, dir, dir, dir, dir} }

func (l layout) child(name string) layout {
	child := layout{l.v2, l.memory + "/" + name, l.pids + "/" + name, l.cpu + "/" + name, l.cpuacct + "/" + name, ""}
	if l.freezer != "" {
		child.freezer = l.freezer + "/" + name
	}
	return child
}

// dirs lists each distinct folder, the memory controller's first.
func (l layout) dirs() []string {
	return slices.Compact([]string{l.memory, l.pids, l.cpu, l.cpuacct, cmp.Or(l.freezer, l.cpuacct)})
}

// pick returns the name that this cgroup version has for a file.
func (l layout) pick(v1, v2 string) string {
	if l.v2 {
		return v2
	}
	return v1
}

// locate finds the groups of a process, given as a pid or "self".
func locate(process string) (layout, error) {
	groups, err := os.ReadFile("/proc/" + process + "/cgroup")
	if err != nil {
		return layout{}, err
	}
	mounts, err := os.ReadFile("/proc/self/mountinfo")
	if err != nil {
		return layout{}, err
	}
	return parseLayout(string(groups), string(mounts))
}

func parseLayout(groups, mounts string) (layout, error) {
	dirs := map[string]string{} // by controller; v2 has the empty name
	for line := range strings.Lines(groups) {
		if fields := strings.SplitN(strings.TrimSpace(line), ":", 3); len(fields) == 3 {
			for controller := range strings.SplitSeq(fields[1], ",") {
				dirs[controller] = mounted(mounts, controller, fields[2])
			}
		}
	}
	if dirs["memory"] == "" {
		if dirs[""] == "" {
			return layout{}, errors.New("no cgroup file system is mounted")
		}
		return unified(dirs[""]), nil
	}
	for _, controller := range []string{"pids", "cpu", "cpuacct"} {
		if dirs[controller] == "" {
			return layout{}, fmt.Errorf("the %s cgroup controller is not mounted", controller)
		}
	}
	return layout{false, dirs["memory"], dirs["pids"], dirs["cpu"], dirs["cpuacct"], dirs["freezer"]}, nil
}

// mounted returns the folder of a controller's group, or "" if no mount shows it.
func mounted(mounts, controller, group string) string {
	for line := range strings.Lines(mounts) {
		before, after, _ := strings.Cut(line, " - ")
		mount, fs := strings.Fields(before), strings.Fields(after)
		if len(mount) < 5 || len(fs) < 3 {
			continue
		}
		v1 := fs[0] == "cgroup" && slices.Contains(strings.Split(fs[2], ","), controller)
		v2 := fs[0] == "cgroup2" && controller == ""
		if rel, err := filepath.Rel(mount[3], group); (v1 || v2) && err == nil && filepath.IsLocal(rel) {
			return filepath.Join(mount[4], rel)
		}
	}
	return ""
}
