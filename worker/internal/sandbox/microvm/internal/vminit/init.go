// Package vminit is process 1 of a microVM, and the host's side of what is said
// to it. A guest's life has three parts:
//
//  1. It boots, warms its templates and prints Ready on the console. The host
//     takes the snapshot now, before any connection exists.
//  2. Each restored copy waits for Wake, which gives it entropy and the time.
//  3. It makes the sandbox that Wake asked for, perhaps with the files of Import. Each later
//     connection begins with a Destination, and leads to the sandbox's agent, to its meter, or to init.
//
// A guest may be saved again in the third part, and restored by a later release.
package vminit

import (
	"encoding/json"
	"fmt"
	"os"
	"path"
	"runtime/debug"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/sandfleet/sandfleet/vmimages/guestos"
	"github.com/sandfleet/sandfleet/worker/internal/languages"
	"github.com/sandfleet/sandfleet/worker/internal/selfexe"
)

// What init prints on the console.
const (
	// Started means that the kernel has booted and loaded its modules.
	Started = "sandfleet-init: started"
	// Ready means that the guest is fit to be saved.
	Ready = "sandfleet-init: ready"
)

const (
	role       = "vm-init"
	programDir = "/sandfleet"
	configPath = "/config.json"
	imageDir   = "/image"
	// The drives.
	imageDevice, diskDevice = "/dev/vda", "/dev/vdb"
)

// Config is what the host tells init.
type Config struct {
	// Vsock makes init listen on vsock Port, in place of a virtio serial port.
	Vsock bool
	// SlowExits is set in the emulated KVM host, where init trades prompt timers for fewer exits.
	SlowExits bool
	// Runtime describes the image on the first disk. If it is nil, init ends
	// once it has printed Started.
	Runtime *languages.Runtime
}

func init() { selfexe.Register(role, main) }

// Initramfs returns the archive that starts this binary as init, from its selfexe.Files.
func Initramfs(files map[string]string, config Config) (guestos.Initramfs, error) {
	encoded, err := json.Marshal(config)
	initramfs := guestos.Initramfs{
		Programs: map[string]string{},
		Data:     map[string][]byte{configPath: encoded},
		Modules:  []string{"virtio_mmio", "virtio_blk", "overlay"},
	}
	for name, source := range files {
		initramfs.Programs[path.Join(programDir, name)] = source
	}
	if config.Vsock {
		initramfs.Modules = append(initramfs.Modules, "vmw_vsock_virtio_transport")
	}
	return initramfs, err
}

// Args returns the end of the kernel's command line. The kernel hands a setting
// that it does not know to init, as an environment variable.
func Args() string {
	argv := selfexe.Command(programDir)
	args := fmt.Sprintf("%s=%s rdinit=%s", selfexe.RoleVariable, role, argv[0])
	// Firecracker adds its own before a "--" only if something follows that.
	if len(argv) > 1 {
		args += " -- " + strings.Join(argv[1:], " ")
	}
	return args
}

func main() error {
	err := run()
	if os.Getpid() != 1 {
		return err
	}
	// If init just left, the kernel's panic would bury the reason.
	if err != nil {
		fmt.Println("sandfleet-init:", err)
	}
	_ = unix.IoctlSetInt(unix.Stdout, unix.TCSBRK, 1) // waits until the console has sent it
	return unix.Reboot(unix.LINUX_REBOOT_CMD_RESTART)
}

func run() error {
	if err := guestos.Enter(); err != nil {
		return err
	}
	fmt.Println(Started)
	var config Config
	encoded, err := os.ReadFile(configPath)
	if err == nil {
		err = json.Unmarshal(encoded, &config)
	}
	if err != nil || config.Runtime == nil {
		return err
	}
	if err := guestos.MountDisk(imageDevice, imageDir); err != nil {
		return err
	}
	g, err := prepare(*config.Runtime)
	if err != nil {
		return err
	}
	accept, err := listen(config.Vsock)
	if err != nil {
		return err
	}
	if config.SlowExits {
		if err := relaxTimers(); err != nil {
			return err
		}
	}
	// A collection that came due after the snapshot would be repeated in every copy.
	debug.FreeOSMemory()
	g.faultsWhenSaved = faultsSinceBoot()
	fmt.Println(Ready)
	return g.serve(accept)
}
