package cgroup

import (
	"crypto/rand"
	"os"
	"os/exec"
	"testing"
)

func TestOpenSweepsOnlyTheTreesOfDeadOwners(t *testing.T) {
	if os.Geteuid() != 0 {
		t.Skip("needs root")
	}
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	open := func() *Tree {
		tree, err := Open(rand.Text())
		check(err)
		return tree
	}
	live, dead := open(), open()
	defer live.Close()
	group, err := dead.New("sandbox")
	check(err)
	orphan := exec.Command("sleep", "600")
	check(orphan.Start())
	check(group.Add(orphan.Process.Pid))
	check(dead.alive.Close()) // as its owner's death would

	check(open().Close())
	if err := orphan.Wait(); err == nil {
		t.Error("the orphan was not killed")
	}
	for _, dir := range dead.at.dirs() {
		if _, err := os.Stat(dir); err == nil {
			t.Errorf("%s is left", dir)
		}
	}
	_, err = os.Stat(live.at.memory)
	check(err)
}
