package main

import (
	"github.com/spf13/pflag"

	"github.com/sandfleet/sandfleet/worker"
)

func sandboxFlags(flags *pflag.FlagSet, o *worker.SandboxOptions) {
	const found = " for the process tier with no image (default: /usr/bin's, else PATH's)"
	flags.StringVar(&o.Python, "python", "", "`path` of Python"+found)
	flags.StringVar(&o.Bash, "bash", "", "`path` of bash"+found)
	flags.StringVar(&o.Node, "node", "", "`path` of node"+found)
	flags.StringVar(&o.ContainerdSocket, "containerd-socket", "", "`path` of a running containerd's socket (default: start a private one)")
	flags.StringVar(&o.ContainerRuntime, "container-runtime", "runc", "`runtime` of the container tier: runc, gvisor, kata or a shim's name")
	flags.BoolVar(&o.AllowOldRunc, "allow-old-runc", false, "accept a runc that is too old, if your distribution has backported the escape fixes")
	flags.StringVar(&o.VMM, "vmm", "firecracker", "`monitor` of the microvm tier: firecracker, or qemu for development without KVM")
}
