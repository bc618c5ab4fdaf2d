package cgroup

import (
	"fmt"
	"testing"
)

func TestLayouts(t *testing.T) {
	const v1Mounts = `1 0 0:1 / /cg/cpu,cpuacct rw - cgroup cgroup rw,cpu,cpuacct
2 0 0:2 /docker /cg/memory rw shared:1 - cgroup cgroup rw,memory
3 0 0:3 / /cg/pids rw - cgroup cgroup rw,pids
4 0 0:4 / /cg/unified rw - cgroup2 cgroup2 rw
`
	for name, c := range map[string]struct{ groups, mounts, want string }{
		"v2":           {"0::/a/b:c\n", "1 0 0:1 / /cg rw - cgroup2 cgroup2 rw\n", "[/cg/a/b:c] <nil>"},
		"hybrid":       {"3:pids:/p\n2:memory:/docker/m\n1:cpu,cpuacct:/\n0::/u\n", v1Mounts, "[/cg/memory/m /cg/pids/p /cg/cpu,cpuacct] <nil>"},
		"lacking pids": {"2:memory:/docker\n1:cpu,cpuacct:/\n", v1Mounts, "[] the pids cgroup controller is not mounted"},
		"unmounted":    {"0::/\n", "", "[] no cgroup file system is mounted"},
	} {
		at, err := parseLayout(c.groups, c.mounts)
		if got := fmt.Sprint(at.dirs(), " ", err); got != c.want {
			t.Errorf("%s: got %s, want %s", name, got, c.want)
		}
	}
}
