package main

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/spf13/cobra"

	"github.com/sandfleet/sandfleet/vmimages"
)

func imageCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "image",
		Short: "Build, import and list the images that sandboxes run",
		Long:  "Build, import and list the images that sandboxes run.\nThey are kept in ~/.local/share/sandfleet/images, or in $" + vmimages.StoreEnv + ".",
		Args:  cobra.NoArgs,
		RunE:  func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	cmd.AddCommand(imageBuildCommand(), imageImportCommand(), imageListCommand(), imageRemoveCommand(), imagePruneCommand())
	return cmd
}

// withStore gives a command the user's image store.
func withStore(run func(*cobra.Command, *vmimages.Store, []string) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		store, err := vmimages.OpenStore()
		if err != nil {
			return err
		}
		store.Progress = cmd.ErrOrStderr()
		return run(cmd, store, args)
	}
}

// installing runs a command that installs an image, and prints its name and digest.
func installing(install func(*cobra.Command, *vmimages.Store, string) (vmimages.Image, error)) func(*cobra.Command, []string) error {
	return withStore(func(cmd *cobra.Command, store *vmimages.Store, args []string) error {
		image, err := install(cmd, store, args[0])
		if err == nil {
			fmt.Fprintln(cmd.OutOrStdout(), image.Name, image.Digest)
		}
		return err
	})
}

func imageBuildCommand() *cobra.Command {
	var name string
	cmd := &cobra.Command{
		Use:     "build " + strings.Join(vmimages.Presets(), "|") + "|RECIPE.hcl",
		Short:   "Build an image from Debian's packages and pip's",
		Example: "  sandfleet image build data\n  sandfleet image build reports.hcl",
		Args:    oneArg("image to build", "data"),
		RunE: installing(func(cmd *cobra.Command, store *vmimages.Store, what string) (vmimages.Image, error) {
			if slices.Contains(vmimages.Presets(), what) {
				if name != "" {
					return vmimages.Image{}, errors.New("--name is for recipes; the standard images keep their names")
				}
				return store.Build(cmd.Context(), what)
			}
			recipe, suggested, err := vmimages.ReadRecipe(what)
			if err != nil {
				return vmimages.Image{}, err
			}
			return store.BuildRecipe(cmd.Context(), cmp.Or(name, suggested), recipe)
		}),
	}
	cmd.Flags().StringVar(&name, "name", "", "name of a recipe's image (default: the file's)")
	return cmd
}

func imageImportCommand() *cobra.Command {
	var options vmimages.ImportOptions
	cmd := &cobra.Command{
		Use:     "import REFERENCE|ARCHIVE|FOLDER",
		Short:   "Install an image from a registry, a `docker save` archive or an OCI layout",
		Example: "  sandfleet image import python:3.12-slim\n  sandfleet image import --name agent agent.tar",
		Args:    oneArg("image to import", "python:3.12-slim"),
		RunE: installing(func(cmd *cobra.Command, store *vmimages.Store, source string) (vmimages.Image, error) {
			return store.Import(cmd.Context(), source, options)
		}),
	}
	flags := cmd.Flags()
	flags.StringVar(&options.Name, "name", "", "name that requests will use (default: the last part of the source)")
	flags.StringVar(&options.Tag, "tag", "", "which image to take from an archive or layout that holds several")
	flags.StringSliceVar(&options.Preload, "preload", nil, "modules to import ahead of jobs (default: numpy, pandas and matplotlib.pyplot, where installed)")
	return cmd
}

func imageListCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "list",
		Aliases: []string{"ls"},
		Short:   "List the installed images",
		Args:    cobra.NoArgs,
		RunE: withStore(func(cmd *cobra.Command, store *vmimages.Store, _ []string) error {
			images, err := store.List()
			if err != nil {
				return err
			}
			table := tabwriter.NewWriter(cmd.OutOrStdout(), 0, 0, 2, ' ', 0)
			fmt.Fprintln(table, "NAME\tDIGEST\tLANGUAGES\tPRELOAD\tSOURCE\tOWNERS")
			for _, image := range images {
				var languages []string
				for _, language := range slices.Sorted(maps.Keys(image.Manifest.Languages)) {
					languages = append(languages, string(language))
				}
				owners := "flattened"
				if image.KeepsOwners {
					owners = "kept"
				}
				fmt.Fprintf(table, "%s\t%.19s\t%s\t%s\t%s\t%s\n", image.Name, image.Digest,
					cmp.Or(strings.Join(languages, ","), "-"), cmp.Or(strings.Join(image.Manifest.Preload, ","), "-"), image.Source, owners)
			}
			return table.Flush()
		}),
	}
}

func imageRemoveCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "remove NAME",
		Aliases: []string{"rm"},
		Short:   "Forget an image; prune then frees its space",
		Args:    oneArg("installed image", "base"),
		RunE: withStore(func(_ *cobra.Command, store *vmimages.Store, args []string) error {
			return store.Remove(args[0])
		}),
	}
}

func imagePruneCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "prune",
		Short: "Delete the files of removed and replaced images",
		Args:  cobra.NoArgs,
		RunE: withStore(func(cmd *cobra.Command, store *vmimages.Store, _ []string) error {
			deleted, err := store.Prune(cmd.Context())
			for _, key := range deleted {
				fmt.Fprintln(cmd.OutOrStdout(), "Deleted", key)
			}
			return err
		}),
	}
}
