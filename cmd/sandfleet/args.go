package main

import (
	"fmt"

	"github.com/spf13/cobra"
)

// oneArg refuses anything but a single argument, and shows an example.
func oneArg(what, example string) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		if len(args) != 1 || args[0] == "" {
			return fmt.Errorf("name one %s, as in `%s %s`", what, cmd.CommandPath(), example)
		}
		return nil
	}
}
