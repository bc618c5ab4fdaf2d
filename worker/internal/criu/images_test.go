package criu

import (
	"encoding/binary"
	"errors"
	"os"
	"path/filepath"
	"testing"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/sandfleet/sandfleet/worker/internal/sandbox"
)

func TestNoProgramsFilePassesForTheAgents(t *testing.T) {
	nested := func(number protowire.Number, value []byte) []byte {
		return protowire.AppendBytes(protowire.AppendTag([]byte{1 << 3, 1}, number, protowire.BytesType), value)
	}
	file := func(name string) []byte { return nested(3, nested(6, []byte(name))) }
	pipe := func(inode uint64) []byte { return nested(18, protowire.AppendVarint([]byte{2 << 3}, inode)) }
	saved := state{Streams: [3]string{"pipe:[700]", "pipe:[701]", "pipe:[702]"}, Cgroups: []string{"file[1:2]"}}
	for name, c := range map[string]struct {
		entry   []byte
		refused bool
	}{
		"another file":           {file("/tmp/pipe:[700]"), false},
		"another end of a pipe":  {pipe(9), false},
		"a stream's name":        {file("/pipe:[701]"), true},
		"an entrance's name":     {file("/ile[1:2]"), true},
		"a stream's inode again": {pipe(700), true},
	} {
		image, dir := make([]byte, magicBytes), t.TempDir()
		for _, entry := range [][]byte{pipe(700), pipe(701), pipe(702), pipe(9), file("file[1:2]"), c.entry} {
			image = append(binary.NativeEndian.AppendUint32(image, uint32(len(entry))), entry...)
		}
		if err := os.WriteFile(filepath.Join(dir, "files.img"), image, 0o600); err != nil {
			t.Fatal(err)
		}
		err := checkNames(dir, saved)
		if _, unfit := errors.AsType[sandbox.Unfit](err); unfit != c.refused || !unfit && err != nil {
			t.Errorf("%s: got %v", name, err)
		}
	}
}
