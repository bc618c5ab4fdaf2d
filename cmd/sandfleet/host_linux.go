package main

import "github.com/spf13/cobra"

// hostCommands returns the commands that need a Linux kernel.
func hostCommands() []*cobra.Command {
	return []*cobra.Command{doctorCommand(), devCommand(), dispatcherCommand(), workerCommand(), natsBackupCommand(), natsRestoreCommand()}
}
