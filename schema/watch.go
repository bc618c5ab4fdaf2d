package schema

// WatchRequest asks to be told of the changes in a session's folder.
type WatchRequest struct {
	Path string `json:"path"`
	// Recursive takes in the folders beneath it, new ones too.
	Recursive bool `json:"recursive,omitempty"`
	User      User `json:"user,omitempty"`
}

// Watch notes changes until it is deleted.
type Watch struct {
	ID string `json:"id"`
}

// ChangeType is what happened to a file.
type ChangeType string

// A file that is moved is renamed at its old path, and created at its new one.
const (
	ChangeCreate ChangeType = "create"
	ChangeWrite  ChangeType = "write"
	ChangeRemove ChangeType = "remove"
	ChangeRename ChangeType = "rename"
	ChangeChmod  ChangeType = "chmod"
)

// Change is one event of a watch.
type Change struct {
	Type ChangeType `json:"type"`
	// Name starts at the watched folder, and Path is absolute.
	Name string `json:"name"`
	Path string `json:"path"`
}

// Changes is a part of what a watch has noted.
type Changes struct {
	Changes []Change `json:"changes"`
	Next    string   `json:"next"`
	// Missed is set if there were more changes than a watch keeps, or more folders than it can follow.
	Missed bool `json:"missed,omitempty"`
}

// Unread, as the From of a watch's Reading, stands for the first change that no answer has had.
const Unread = "unread"

// Validate returns an *Error for the request's first fault.
func (r WatchRequest) Validate() error {
	return first(checkText("path", r.Path, maxPathBytes), checkUser(r.User))
}
