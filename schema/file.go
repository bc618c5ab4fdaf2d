package schema

import (
	"cmp"
	"io/fs"
	"strings"
	"time"
)

// FileType is the kind of a folder's entry.
type FileType string

// The kinds of entry.
const (
	FileRegular FileType = "file"
	FileFolder  FileType = "folder"
	FileLink    FileType = "link"
	FileOther   FileType = "other"
)

// FileInfo describes a file in a session.
type FileInfo struct {
	Name string `json:"name"`
	// Path is absolute, as the session's programs see it.
	Path       string    `json:"path"`
	Type       FileType  `json:"type"`
	SizeBytes  int64     `json:"size_bytes"`
	Mode       uint32    `json:"mode"`
	ModifiedAt time.Time `json:"modified_at"`
	// Target is where a link points.
	Target string `json:"target,omitempty"`
	// Owner and Group are "user", "root", or else a number.
	Owner string `json:"owner,omitempty"`
	Group string `json:"group,omitempty"`
	// Metadata is nil if the file has none.
	Metadata *FileMetadata `json:"metadata,omitempty"`
}

// FileMetadata holds a file's extended attributes under "user.", without that prefix.
type FileMetadata map[string]string

// MaxFileMetadataBytes bounds a file's keys and values together.
const MaxFileMetadataBytes = 2 << 10

// FileOptions say what a written file gets besides its content.
type FileOptions struct {
	// Mode is as an InputFile's. Without it, a file that is replaced keeps its own.
	Mode     string       `json:"mode,omitempty"`
	Metadata FileMetadata `json:"metadata,omitempty"`
}

// Perm returns the mode, if one is set.
func (o FileOptions) Perm() (fs.FileMode, bool) { return InputFile{Mode: o.Mode}.Perm() }

// Validate returns an *Error for the first fault.
func (o FileOptions) Validate() error {
	if _, set := o.Perm(); o.Mode != "" && !set {
		return invalid("mode", `is %s; write it in octal, from "0000" to "0777"`, quote(o.Mode))
	}
	if n := envBytes(o.Metadata); n > MaxFileMetadataBytes {
		return invalid("metadata", "holds %d bytes; shorten it to %d at most", n, MaxFileMetadataBytes)
	}
	err := checkCount("metadata", "metadata", len(o.Metadata))
	for key, value := range o.Metadata {
		if key == "" || strings.Contains(key, "=") || strings.HasPrefix(key, "overlay.") {
			return invalid("metadata", "has the key %s; a key is not empty, has no =, and does not start with overlay.", quote(key))
		}
		err = cmp.Or(err, checkText("metadata", key, maxNameBytes), checkText(member("metadata", key), value, MaxFileMetadataBytes))
	}
	return first(err)
}
