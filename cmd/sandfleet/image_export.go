package main

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/sandfleet/sandfleet/client"
)

func imageExportCommand() *cobra.Command {
	var output string
	cmd := &cobra.Command{
		Use:     "export NAME",
		Short:   "Download one of the fleet's images as an OCI archive",
		Example: "  sandfleet image export reports -o reports.tar\n  sandfleet image import reports.tar",
		Args:    oneArg("image", "base"),
		RunE: func(cmd *cobra.Command, args []string) error {
			fleet, err := client.New("")
			if err != nil {
				return err
			}
			defer fleet.Close()
			export := func(w io.Writer) error { return fleet.ExportImage(cmd.Context(), args[0], w) }
			if output == "-" {
				if isTerminal(cmd.OutOrStdout()) {
					return errors.New("stdout is a terminal; send the archive to a pipe or a file")
				}
				return export(cmd.OutOrStdout())
			}
			path := cmp.Or(output, plainName(args[0])+".tar")
			if err = writeWhole(path, export); err == nil {
				fmt.Fprintln(cmd.ErrOrStderr(), "sandfleet: saved", printable(path))
			}
			return err
		},
	}
	cmd.Flags().StringVarP(&output, "output", "o", "", "`file` to write, or - for stdout (default: NAME.tar)")
	return cmd
}

// writeWhole replaces a file only once write has succeeded. A pipe or a device is written as it is.
func writeWhole(path string, write func(io.Writer) error) error {
	old, err := os.Stat(path)
	if err == nil && !old.Mode().IsRegular() {
		file, err := os.OpenFile(path, os.O_WRONLY, 0)
		if err != nil {
			return err
		}
		return errors.Join(write(file), file.Close())
	}
	mode := os.FileMode(0o666)
	if err == nil {
		mode = old.Mode().Perm()
		if path, err = filepath.EvalSymlinks(path); err != nil {
			return err
		}
	}
	file, err := os.OpenFile(filepath.Join(filepath.Dir(path), "."+rand.Text()+".part"), os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
	if err != nil {
		return fmt.Errorf("write %s: %w", path, errors.Unwrap(err))
	}
	defer os.Remove(file.Name())
	if err = write(file); err == nil {
		err = file.Sync()
	}
	if err = cmp.Or(err, file.Close()); err != nil {
		return err
	}
	return os.Rename(file.Name(), path)
}
