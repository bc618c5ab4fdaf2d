package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/sandfleet/sandfleet/vmimages"
)

func imageCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "image", Short: "Build, import and list the images that sandboxes run"}
	cmd.AddCommand(&cobra.Command{
		Use:   "build base|data",
		Short: "Build an image from Debian's packages",
		Args:  cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			store, err := vmimages.OpenStore()
			if err != nil {
				return err
			}
			store.Progress = cmd.ErrOrStderr()
			image, err := store.Build(cmd.Context(), args[0])
			if err == nil {
				fmt.Fprintln(cmd.OutOrStdout(), image.Name, image.Digest)
			}
			return err
		},
	})
	return cmd
}
