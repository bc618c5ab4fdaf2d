package agent

import (
	"errors"
	"fmt"
	"net"
	"os"
	"slices"
	"testing"

	pb "github.com/sandfleet/sandfleet/worker/internal/agentproto"
)

// folderWall is a wall around a folder, in which nothing runs.
type folderWall struct {
	Wall
	dir string
}

func (w folderWall) Root() string              { return w.dir }
func (w folderWall) Owner(bool) (uid, gid int) { return os.Geteuid(), os.Getegid() }

func TestAHugeFolderIsReadInParts(t *testing.T) {
	const entries = pb.MostEntries + 100
	f := newFiles(folderWall{dir: t.TempDir()})
	defer f.close()
	root, err := f.open()
	if err == nil {
		err = root.WriteFile("0", nil, 0o644)
	}
	for i := 1; i < entries && err == nil; i++ {
		err = root.Link("0", fmt.Sprint(i))
	}
	if err != nil {
		t.Fatal(err)
	}
	if list, err := names(root, "."); len(list) != pb.MostEntries+1 {
		t.Errorf("a listing read %d names: %v", len(list), err)
	}

	collect := func(glob string, left int) (matches []string) {
		ours, theirs := net.Pipe()
		go func() {
			defer theirs.Close()
			c := &collector{access: f.as(false), home: root, globs: []string{glob}, room: -1, left: left, stream: pb.NewStream(theirs)}
			if err := c.walk(".", 0); err != nil {
				t.Error(err)
			}
		}()
		for stream, frame := pb.NewStream(ours), new(pb.Frame); stream.Receive(frame) == nil; {
			matches = append(matches, string(frame.GetMatch().GetPath()))
		}
		return matches
	}
	if got := collect("*0", entries); len(got) != entries/10 {
		t.Errorf("collected %d", len(got))
	}
	if got := collect("none", 10); !slices.Equal(got, []string{"./"}) {
		t.Errorf("a search that was cut short named %q", got)
	}
	if err := empty(root); err != nil {
		t.Fatal(err)
	}
	if left, _ := names(root, "."); len(left) > 0 {
		t.Errorf("emptying it left %d", len(left))
	}
}

func TestALinkToALinkReadsNoneOfTheHosts(t *testing.T) {
	dir, outside := t.TempDir(), t.TempDir()
	if err := errors.Join(os.Symlink("/marker", outside+"/private"), os.Symlink("second", dir+"/first"), os.Symlink(outside, dir+"/second")); err != nil {
		t.Fatal(err)
	}
	if got, err := newFiles(folderWall{dir: dir}).resolve("/first/private", true); err != nil || "/"+got != outside+"/private" {
		t.Errorf("got %q and %v", got, err)
	}
}
