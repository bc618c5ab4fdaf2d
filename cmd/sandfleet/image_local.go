package main

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"runtime"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/spf13/cobra"

	"github.com/sandfleet/sandfleet/schema"
	"github.com/sandfleet/sandfleet/vmimages"
)

func openImageStore() (*vmimages.Store, error) {
	if runtime.GOOS != "linux" {
		return nil, errors.New("only Linux has a store of images; use the fleet's with --fleet, or build a Dockerfile there")
	}
	return vmimages.OpenStore()
}

// withStore gives a command the user's image store.
func withStore(run func(*cobra.Command, *vmimages.Store, []string) error) runFunc {
	return func(cmd *cobra.Command, args []string) error {
		store, err := openImageStore()
		if err != nil {
			return err
		}
		store.Progress = cmd.ErrOrStderr()
		return run(cmd, store, args)
	}
}

// installing runs a command that installs an image, and prints its name and digest.
func installing(install func(*cobra.Command, *vmimages.Store, string) (vmimages.Image, error)) runFunc {
	return withStore(func(cmd *cobra.Command, store *vmimages.Store, args []string) error {
		image, err := install(cmd, store, args[0])
		if err == nil {
			fmt.Fprintln(cmd.OutOrStdout(), image.Name, image.Digest)
		}
		return err
	})
}

// buildHere builds a standard image or a recipe.
func buildHere(name string) runFunc {
	return installing(func(cmd *cobra.Command, store *vmimages.Store, what string) (vmimages.Image, error) {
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
	})
}

func listInstalled(cmd *cobra.Command, store *vmimages.Store, _ []string) error {
	images, err := store.List()
	if err != nil {
		return err
	}
	table := tabwriter.NewWriter(cmd.OutOrStdout(), 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "NAME\tDIGEST\tLANGUAGES\tPRELOAD\tSOURCE\tOWNERS")
	for _, image := range images {
		languages := joinLanguages(slices.Sorted(maps.Keys(image.Manifest.Languages)))
		owners := "flattened"
		if image.KeepsOwners {
			owners = "kept"
		}
		fmt.Fprintf(table, "%s\t%.19s\t%s\t%s\t%s\t%s\n", image.Name, image.Digest,
			cmp.Or(languages, "-"), cmp.Or(strings.Join(image.Manifest.Preload, ","), "-"), image.Source, owners)
	}
	return table.Flush()
}

func joinLanguages(languages []schema.Language) string {
	names := make([]string, len(languages))
	for i, language := range languages {
		names[i] = string(language)
	}
	return strings.Join(names, ",")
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
