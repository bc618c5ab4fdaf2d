// Package layer turns all that a sandbox has changed in its root into one
// uncompressed OCI layer, and lays such a layer over the root of a new sandbox.
//
// Owners in a layer are ids as programs see them. Sparse files are in GNU's PAX
// form 1.0, and /dev/shm comes last. Sockets and access times are left out. Two
// PAX records say what OCI cannot, and only Apply understands them: see
// literalRecord and sequelRecord.
//
// An export has two ends, which a connection may part. A Source reads the files
// and cuts the layer into pieces. An Index remembers which chunk each piece became.
package layer

import (
	"errors"
	"fmt"
	"strings"

	"github.com/sandfleet/sandfleet/schema"
)

const (
	// An entry with one of these names hides files of the image.
	whiteoutPrefix = ".wh."
	opaqueWhiteout = ".wh..wh..opq"

	// literalRecord marks a file whose own name begins as a whiteout's does.
	literalRecord = "SANDFLEET.literal"
	// sequelRecord marks more extents of the sparse file in the entry before.
	sequelRecord = "SANDFLEET.sequel"
	xattrRecord  = "SCHILY.xattr."

	shmPath = "dev/shm"
	// mostDepth is how many folders a file may lie beneath.
	mostDepth = 4096
)

// A record's name ends at its first "=", so an attribute's is escaped as GNU tar does it.
var (
	escapeXattr   = strings.NewReplacer("%", "%25", "=", "%3D")
	unescapeXattr = strings.NewReplacer("%25", "%", "%3D", "=")
)

// ErrNoDisk is the error for a sandbox whose root cannot change.
var ErrNoDisk = errors.New("only a sandbox with a disk has files to save or restore")

// MostBytes bounds the layer of a disk. It leaves room for headers.
func MostBytes(diskMB int64) int64 { return (2*diskMB + 64) << 20 }

// refuse blames a file for what its owner can put right.
func refuse(path, format string, args ...any) error {
	return schema.Errorf(schema.CodeInvalidRequest, "%s %s", quote(path), fmt.Sprintf(format, args...))
}

func quote(path string) string {
	if len(path) > 200 {
		path = path[:100] + "..." + path[len(path)-100:]
	}
	return fmt.Sprintf("%q", "/"+path)
}

func join(folder, name string) string {
	if folder == "" {
		return name
	}
	return folder + "/" + name
}
