package criu

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/sandfleet/sandfleet/worker/internal/ids"
	"github.com/sandfleet/sandfleet/worker/internal/sandbox"
)

// An image is two magic numbers, and then protobuf messages that each follow their length.
const magicBytes, lengthBytes = 8, 4

// remap rewrites the image of the user namespace, the only one that holds the host's ids.
// It is a message with one extent for users and one for groups.
func remap(dir string, firstID int) error {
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
	for _, number := range []protowire.Number{1, 2} {
		message = protowire.AppendBytes(protowire.AppendTag(message, number, protowire.BytesType), extent)
	}
	return os.WriteFile(found[0], append(binary.NativeEndian.AppendUint32(image[:magicBytes], uint32(len(message))), message...), 0o644)
}

// checkNames refuses images in which a program's file has the name of one that comes from
// outside. CRIU goes by names alone, and would give that program the agent's descriptor.
func checkNames(dir string, saved state) error {
	const regularField, nameField, pipeField, inodeField = 3, 6, 18, 2
	image, err := os.ReadFile(filepath.Join(dir, "files.img"))
	if err != nil {
		return err
	}
	keys, pipes := saved.keys(), map[string]int{}
	for rest := image[min(magicBytes, len(image)):]; len(rest) >= lengthBytes; {
		end := min(lengthBytes+int(binary.NativeEndian.Uint32(rest)), len(rest))
		entry := rest[lengthBytes:end]
		rest = rest[end:]
		name, isPath := strings.CutPrefix(string(field(field(entry, regularField), nameField)), "/")
		if pipe := field(entry, pipeField); pipe != nil {
			inode, _ := protowire.ConsumeVarint(field(pipe, inodeField))
			name = fmt.Sprintf("pipe:[%d]", inode)
			pipes[name]++
		}
		if (isPath || pipes[name] > 1) && slices.Contains(keys, name) {
			return sandbox.Unfit{Reason: fmt.Sprintf("a program holds a file named %s, which CRIU would take for the agent's", name)}
		}
	}
	return nil
}

// field returns the value of a message's field, or nil.
func field(message []byte, wanted protowire.Number) []byte {
	for len(message) > 0 {
		number, kind, size := protowire.ConsumeField(message)
		if size < 0 {
			break
		}
		if value := message[protowire.SizeTag(number):size]; number == wanted {
			if kind == protowire.BytesType {
				value, _ = protowire.ConsumeBytes(value)
			}
			return value
		}
		message = message[size:]
	}
	return nil
}
