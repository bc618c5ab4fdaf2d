package criu

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/sandfleet/sandfleet/worker/internal/ids"
)

// remap rewrites the image of the user namespace, the only one that holds the host's ids.
// It is two magic numbers, a length, and a message with one extent for users and one for groups.
func remap(dir string, firstID int) error {
	const magicBytes = 8
	found, _ := filepath.Glob(filepath.Join(dir, "userns-*.img"))
	if len(found) != 1 {
		return errors.New("the snapshot has no user namespace")
	}
	image, err := os.ReadFile(found[0])
	if err != nil || len(image) < magicBytes {
		return fmt.Errorf("read the snapshot's user namespace: %w", cmp.Or(err, io.ErrUnexpectedEOF))
	}
	var extent, message []byte
	for i, value := range []int{0, firstID + ids.Root, ids.Count} {
		extent = protowire.AppendVarint(protowire.AppendTag(extent, protowire.Number(i+1), protowire.VarintType), uint64(value))
	}
	for _, field := range []protowire.Number{1, 2} {
		message = protowire.AppendBytes(protowire.AppendTag(message, field, protowire.BytesType), extent)
	}
	return os.WriteFile(found[0], append(binary.NativeEndian.AppendUint32(image[:magicBytes], uint32(len(message))), message...), 0o644)
}
