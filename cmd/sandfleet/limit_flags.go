package main

import (
	"fmt"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/sandfleet/sandfleet/schema"
)

// bindProgramLimits adds the limits that each job or cell may set.
func bindProgramLimits(flags *pflag.FlagSet, limits *schema.Limits) {
	flags.Var((*milliseconds)(&limits.TimeoutMS), "timeout", "wall time of a program, such as 500ms or 2m (default 30s)")
	flags.Var((*milliseconds)(&limits.CPUMS), "cpu-time", "processor time of a program (default: no limit)")
	flags.Int64Var(&limits.OutputBytes, "output-bytes", 0, "bytes kept of each of stdout and stderr (default 1048576)")
}

// bindSandboxLimits adds the limits that hold for a whole sandbox.
func bindSandboxLimits(flags *pflag.FlagSet, limits *schema.Limits, usualDisk string) {
	flags.Float64Var(&limits.CPUs, "cpus", 0, "share of processors (default 1)")
	flags.Int64Var(&limits.MemoryMB, "memory-mb", 0, "memory in MiB (default 512)")
	flags.Int64Var(&limits.Processes, "processes", 0, "processes and threads (default 128)")
	flags.Int64Var(&limits.DiskMB, "disk-mb", 0, "space for files in MiB (default "+usualDisk+")")
}

// checkLimitFlags refuses a zero, which a request would take for the default.
func checkLimitFlags(cmd *cobra.Command) error {
	for _, name := range []string{"cpus", "memory-mb", "processes", "disk-mb", "output-bytes", "compile-memory-mb"} {
		if flag := cmd.Flag(name); flag != nil && flag.Changed && flag.Value.String() == "0" {
			return fmt.Errorf("--%s is 0; use a positive value, or leave it out for the default", name)
		}
	}
	return nil
}
