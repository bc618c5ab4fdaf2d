package wire

import (
	"time"

	"github.com/sandfleet/sandfleet/schema"
)

// Op names a call. It is the end of the call's NATS subject.
type Op string

// The calls.
const (
	OpExec          Op = "exec"
	OpSubmit        Op = "submit"
	OpResult        Op = "result"
	OpCancel        Op = "cancel"
	OpFleet         Op = "fleet"
	OpSessionCreate Op = "session.create"
	OpSessionExec   Op = "session.exec"
	OpSessionList   Op = "session.list"
	OpSessionGet    Op = "session.get"
	OpSessionExtend Op = "session.extend"
	OpSessionDelete Op = "session.delete"
	OpSessionWrite  Op = "session.write"
	OpSessionRead   Op = "session.read"
	OpSessionRemove Op = "session.remove"

	OpSessionPause    Op = "session.pause"
	OpSessionResume   Op = "session.resume"
	OpSessionSnapshot Op = "session.snapshot"
	OpSessionFork     Op = "session.fork"
	OpSessionRollback Op = "session.rollback"
	OpSnapshotList    Op = "snapshot.list"
	OpSnapshotGet     Op = "snapshot.get"
	OpSnapshotDelete  Op = "snapshot.delete"

	OpSessionEgress Op = "session.egress"
	OpSessionUsage  Op = "session.usage"
	OpSessionPort   Op = "session.port"
	OpContextList   Op = "context.list"
	OpContextDelete Op = "context.delete"

	OpCommandStart  Op = "command.start"
	OpCommandList   Op = "command.list"
	OpCommandOutput Op = "command.output"
	OpCommandInput  Op = "command.input"
	OpCommandSignal Op = "command.signal"
	OpCommandResize Op = "command.resize"

	OpWatchCreate  Op = "watch.create"
	OpWatchChanges Op = "watch.changes"
	OpWatchDelete  Op = "watch.delete"

	OpConnectionOpen    Op = "connection.open"
	OpConnectionSend    Op = "connection.send"
	OpConnectionReceive Op = "connection.receive"
	OpConnectionClose   Op = "connection.close"

	OpImageCreate Op = "image.create"
	OpImageList   Op = "image.list"
	OpImageGet    Op = "image.get"
	OpImageDelete Op = "image.delete"
	OpImageExport Op = "image.export"
	OpLayerGet    Op = "layer.get"
	OpLayerPut    Op = "layer.put"

	OpExecutionList  Op = "execution.list"
	OpExecutionGet   Op = "execution.get"
	OpImageLog       Op = "image.log"
	OpCaller         Op = "caller"
	OpUsage          Op = "usage"
	OpActivity       Op = "activity"
	OpWorkerCordon   Op = "worker.cordon"
	OpWorkerUncordon Op = "worker.uncordon"
	OpWorkerDrain    Op = "worker.drain"

	// The rest make up for what NATS lacks: long bodies, and hanging up.
	OpRead    Op = "read"
	OpUpload  Op = "upload"
	OpAbandon Op = "call.abandon"
)

// SubjectPrefix comes before the tenant's name in every public subject.
const SubjectPrefix = "sandfleet.api."

// Subject returns where a tenant sends the call.
func (op Op) Subject(tenant string) string { return SubjectPrefix + tenant + "." + string(op) }

// InboxPrefix returns the first token of the subjects on which a tenant is answered.
func InboxPrefix(tenant string) string { return "_INBOX_" + tenant }

// Headers of NATS messages.
const (
	// HeaderStream names the inbox for a call's events.
	HeaderStream = "Sandfleet-Stream"
	// HeaderHeartbeat names an inbox that gets an empty message at every
	// HeartbeatInterval while the call lasts.
	HeaderHeartbeat = "Sandfleet-Heartbeat"
	// HeaderOffset is the position of an uploaded slice.
	HeaderOffset = "Sandfleet-Offset"
	// HeaderSize is the length of the whole that a slice was read from.
	HeaderSize = "Sandfleet-Size"
	// HeaderVersion changes when the file that a slice was read from does.
	HeaderVersion = "Sandfleet-Version"
	// HeaderNext is on each slice of an answer but the last. An empty request to it fetches the next.
	HeaderNext = "Sandfleet-Next"
)

// HeartbeatInterval is how often a dispatcher shows a waiting caller that it lives.
const HeartbeatInterval = 2 * time.Second

// Target is what HTTP has in its path: the id of an execution, a session or a snapshot.
type Target struct {
	ID string `json:"id"`
}

// FileTarget names a file in a session, and whose rights the call has.
type FileTarget struct {
	Target
	Path string      `json:"path"`
	User schema.User `json:"user,omitempty"`
}

// CommandTarget names a command in a session.
type CommandTarget struct {
	Target
	PID int `json:"pid"`
}

// WatchTarget names a watch in a session.
type WatchTarget struct {
	Target
	Watch string `json:"watch"`
}

// ConnectionTarget names a connection to a session.
type ConnectionTarget struct {
	Target
	Connection string `json:"connection"`
}

// ImageTarget names an image.
type ImageTarget struct {
	Name string `json:"name,omitempty"`
}

// Check refuses a target that names none.
func (t ImageTarget) Check() error {
	if t.Name == "" {
		return Invalid("name", "name is missing; give that of an image")
	}
	return nil
}

// LayerTarget names a layer on a tier.
type LayerTarget struct {
	Digest string      `json:"digest,omitempty"`
	Tier   schema.Tier `json:"tier,omitempty"`
}

// Upload opens the upload of a body for the call To. Only session.write takes ID, Path,
// User and FileOptions, and only layer.put a LayerTarget; the body is then the file's bytes or the tar.
type Upload struct {
	To   Op          `json:"to"`
	ID   string      `json:"id,omitempty"`
	Path string      `json:"path,omitempty"`
	User schema.User `json:"user,omitempty"`
	schema.FileOptions
	LayerTarget
}

// UploadSlot says where to send an upload's slices, and how long each may be.
type UploadSlot struct {
	Subject    string `json:"subject"`
	SliceBytes int    `json:"slice_bytes"`
}
