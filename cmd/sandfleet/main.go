// Command sandfleet runs untrusted code in sandboxes, on one machine or a fleet.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/sandfleet/sandfleet/internal/version"
)

// exitCode ends the process with that code and no message.
type exitCode int

func (c exitCode) Error() string { return fmt.Sprintf("exit code %d", int(c)) }

func main() {
	// The first signal asks the command to finish; a second one ends it.
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop)

	err := rootCommand().ExecuteContext(ctx)
	if code, ok := errors.AsType[exitCode](err); ok {
		os.Exit(int(code))
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "sandfleet:", err)
		os.Exit(1)
	}
}

func rootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:           "sandfleet",
		Short:         "Run untrusted code in sandboxes, on one machine or a fleet",
		Version:       version.String(),
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.AddCommand(runCommand(), sessionCommand(), snapshotCommand(), imageCommand(), statusCommand(), versionCommand())
	root.AddCommand(psCommand(), logsCommand(), killCommand(), usageCommand(), drainCommand())
	root.AddCommand(policyCommand(), keyCommand(), natsPermissionsCommand())
	root.AddCommand(loadtestCommand(), mcpCommand())
	root.AddCommand(hostCommands()...)
	return root
}
