// Package sandbox says what a tier's driver must do: build a wall, and lead the
// way to the agent inside it. Each driver is a folder below this one.
package sandbox

import (
	"context"
	"errors"
	"io"
	"regexp"

	"github.com/hashicorp/go-hclog"

	"github.com/sandfleet/sandfleet/internal/snapshot"
	"github.com/sandfleet/sandfleet/schema"
	pb "github.com/sandfleet/sandfleet/worker/internal/agentproto"
	"github.com/sandfleet/sandfleet/worker/internal/cpu"
	"github.com/sandfleet/sandfleet/worker/internal/forkserver"
	"github.com/sandfleet/sandfleet/worker/internal/languages"
	"github.com/sandfleet/sandfleet/worker/internal/meter"
)

// Config is what every driver is opened with.
type Config struct {
	// Dir belongs to this tier on this worker alone, and has the same path after
	// a restart. What a driver finds there at start, it sweeps.
	Dir string
	Log hclog.Logger
	// Fault is nil outside tests. See Undo.Step.
	Fault func(step string) error
}

// Driver makes the sandboxes of one tier, from any image. It is safe for concurrent use.
type Driver interface {
	// Isolation names what really walls a program in.
	Isolation() string
	// Capabilities may try things out at the first call.
	Capabilities() Capabilities
	// Load does ahead what all of an image's sandboxes need. Create would do it too.
	Load(ctx context.Context, image *Image) error
	// Unload frees all that the driver holds for an image, after its last sandbox has been
	// destroyed or its Load has failed. Another Image with the same content is not touched.
	Unload(image *Image) error
	// Size returns what must be fixed before a sandbox with these limits can start.
	// It does not read the spec's own Size.
	Size(spec Spec, limits schema.Limits) Size
	// Create returns a new sandbox, or leaves nothing behind. ctx bounds only the creation.
	Create(ctx context.Context, spec Spec) (Sandbox, error)
	// CreateFrom is Create for a sandbox with a disk, which starts with a layer from Export on it.
	CreateFrom(ctx context.Context, spec Spec, layer io.Reader) (Sandbox, error)
	// Close frees the driver, after every sandbox has been destroyed.
	Close() error
}

// Capabilities say what a driver's sandboxes can do on this host.
type Capabilities struct {
	// RealDisk is set if a sandbox's writable root takes no memory.
	RealDisk bool
	// Owners is set if files keep their owners, which sudo and apt-get depend on.
	// Without it, root is the same one id as the user, under another name.
	Owners bool
	// CPUShare is set if limits.cpus is enforced.
	CPUShare bool
	// CopiesForks is set if Save stores again what each process shares with its template.
	CopiesForks bool
	// FarMeter is set if each call of a meter is a round trip into the sandbox.
	FarMeter bool
	// MostStackBytes, if set, is all that a stack can grow to, whatever its limit says.
	MostStackBytes int64
}

// Spec describes a sandbox. Those with equal specs can stand in for each other.
type Spec struct {
	Image    *Image
	Template forkserver.Template
	// Disk gives it a private, writable root. Without that it writes only to scratch folders in memory.
	Disk bool
	// Root lets its programs be root, and needs Disk.
	Root bool
	// Cold asks for no template, where one would have to be loaded first.
	Cold bool
	Size Size
	// Standby is the compiler that the engine starts in it ahead, if any. Drivers do not read it.
	Standby Standby
}

// Standby names a language's compiler, and the limits that it starts with.
type Standby struct {
	Language schema.Language
	Limits   schema.Limits
}

// Runtime is the image's, as this sandbox is to have it.
func (s Spec) Runtime() languages.Runtime {
	runtime := s.Image.Runtime
	runtime.Cold = runtime.Cold || s.Cold
	return runtime
}

// Size is what must be fixed before a sandbox starts. A field is zero if the meter can set it later.
type Size struct {
	MemoryMB, DiskMB int64
	CPUs             int
}

// Sandbox serves one job or one session.
type Sandbox interface {
	// Dial makes a new connection to the agent, beside any others.
	Dial(ctx context.Context) (pb.Mux, error)
	Meter() meter.Meter
	// Place says where the host schedules its programs.
	Place() cpu.Place
	// Freeze stops all programs of a sandbox that has a disk, or lets them go on.
	Freeze(ctx context.Context, frozen bool) error
	// Export writes all that differs from the image, as one OCI layer. Programs must be frozen.
	Export(ctx context.Context, to snapshot.PartWriter) error
	// Destroy ends every process and frees everything, whatever state the inside
	// is in. Only the first call does anything.
	Destroy() error
}

// ErrCannotFreeze is what Freeze returns for a sandbox without a disk.
var ErrCannotFreeze = errors.New("only a sandbox with a disk can be frozen")

// FilesPart names the part of a snapshot that holds what Export wrote.
const FilesPart = "files"

// Checkpointer is a Driver that can also keep the memory of a sandbox with a disk.
type Checkpointer interface {
	// Memory names all that saved memory is tied to, such as the processor: drivers that
	// return the same can restore each other's. An error says why none can be kept here.
	Memory(ctx context.Context) (offer string, err error)
	// Save adds what Restore needs beyond FilesPart. Programs must be frozen, and
	// stay so. The sandbox is whole afterwards, even if this fails.
	Save(ctx context.Context, from Sandbox, to snapshot.Sink) error
	// Restore is Create, from what was saved of a sandbox with the same spec. Its programs
	// may still be frozen. What they held counts against the limits that its meter is given.
	Restore(ctx context.Context, spec Spec, from snapshot.Source) (Sandbox, error)
}

// Unfit is the error of a Save or a Restore that cannot handle what programs hold, or
// do so on this host. Trying again would not help, so the files go on without the memory.
type Unfit struct{ Reason string }

func (u Unfit) Error() string { return u.Reason }

const shortage = `(?i)cannot allocate memory|too many open files|temporarily unavailable|no space left|os error (11|12|23|24|28)\)`

// Refusal returns Unfit with a tool's own words, unless they tell of a shortage on the host, which passes.
func Refusal(words string) error {
	if passing, _ := regexp.MatchString(shortage, words); passing {
		return errors.New(words)
	}
	return Unfit{words}
}

// Probe says whether a tier can work on this host.
type Probe struct {
	Usable bool
	// Reason says what was found, and Fix what to do if that is not enough.
	Reason, Fix string
	// Warnings name each protection or ability that the host withholds.
	Warnings []string
}

// FilesOnly is the warning for the error of a Checkpointer's Memory.
func FilesOnly(why error) string {
	return "pauses, snapshots and forks keep files only: " + why.Error()
}
