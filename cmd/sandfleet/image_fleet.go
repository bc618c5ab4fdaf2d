package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sandfleet/sandfleet/client"
	"github.com/sandfleet/sandfleet/cmd/sandfleet/internal/runcmd"
	"github.com/sandfleet/sandfleet/internal/wire"
	"github.com/sandfleet/sandfleet/schema"
	"github.com/sandfleet/sandfleet/vmimages"
)

// makeImage prints the log on stderr, and then the name and the digest. open is
// nil for a request that names no layers.
func (f fleetCall) makeImage(req schema.ImageRequest, open client.OpenLayer) (schema.Image, error) {
	log := imageLog{to: f.cmd.ErrOrStderr()}
	image, err := f.PushImage(f.ctx, req, open, log.print)
	if refusal, ok := errors.AsType[*schema.Error](err); ok && log.lostSome && refusal.Output != "" {
		fmt.Fprintf(log.to, "\nsandfleet: the step's output ended with:\n%s\n", refusal.Output)
	}
	switch {
	case err != nil && f.ctx.Err() != nil:
		return image, exitCode(runcmd.ExitInterrupted)
	case err != nil:
		return image, err
	}
	return image, f.ids(image, image.Name+" "+image.Digest)
}

type imageLog struct {
	to       io.Writer
	seq      int64
	lostSome bool
}

func (l *imageLog) print(e schema.Event) {
	if e.Seq != l.seq+1 {
		l.lostSome = true
		fmt.Fprintln(l.to, "\nsandfleet: a part of the log was lost here, since it came faster than it was read")
	}
	l.seq = e.Seq
	fmt.Fprint(l.to, e.Text)
}

func imageImportCommand() *cobra.Command {
	var (
		options vmimages.ImportOptions
		flags   imageFlags
	)
	cmd := fleetCommand("import REFERENCE|ARCHIVE|FOLDER", "Install an image from a registry, a `docker save` archive or an OCI layout",
		oneArg("image to import", "python:3.12-slim"), func(f fleetCall, args []string) error {
			if _, err := os.Stat(args[0]); err == nil && strings.ContainsAny(args[0], "./") || options.Tag != "" {
				return errors.New("the fleet imports only from a registry; import an archive or a folder without --fleet, then `sandfleet image push` it")
			}
			name, _, _ := strings.Cut(path.Base(args[0]), "@")
			req, err := flags.complete(schema.ImageRequest{Name: cmp.Or(options.Name, name), Registry: args[0], Preload: options.Preload})
			if err == nil {
				_, err = f.makeImage(req, nil)
			}
			return err
		})
	cmd.Example = "  sandfleet image import --name agent agent.tar\n  sandfleet image import --fleet python:3.12-slim"
	cmd.Flags().StringVar(&options.Name, "name", "", "name that requests will use (default: the last part of the source, with --fleet its tag too)")
	cmd.Flags().StringVar(&options.Tag, "tag", "", "which image to take from an archive or layout that holds several")
	bindPreload(cmd, &options.Preload)
	flags.bind(cmd.Flags())
	return orLocal(cmd, installing(func(cmd *cobra.Command, store *vmimages.Store, source string) (vmimages.Image, error) {
		return store.Import(cmd.Context(), source, options)
	}), "name", "tag", "preload")
}

func bindPreload(cmd *cobra.Command, modules *[]string) {
	cmd.Flags().StringSliceVar(modules, "preload", nil, "modules to import ahead of jobs (default: numpy, pandas and matplotlib.pyplot, where installed)")
}

func imageListCommand() *cobra.Command {
	cmd := fleetCommand("list", "List the installed images, or the fleet's", cobra.NoArgs, func(f fleetCall, _ []string) error {
		images, err := f.Images(f.ctx)
		if err != nil {
			return err
		}
		return f.table(wire.ImageList{Images: images}, imageRows(images...))
	})
	cmd.Aliases = []string{"ls"}
	bindTenantFlag(cmd)
	return orLocal(cmd, withStore(listInstalled))
}

func imageGetCommand() *cobra.Command {
	cmd := fleetCommand("get NAME", "Describe one of the fleet's images", oneArg("image", "base"), func(f fleetCall, args []string) error {
		image, err := f.Image(f.ctx, args[0])
		if err != nil {
			return err
		}
		return f.table(image, imageRows(image))
	})
	bindTenantFlag(cmd)
	return cmd
}

func imageRows(images ...schema.Image) [][]string {
	rows := [][]string{{"NAME", "DIGEST", "SCOPE", "LANGUAGES", "SIZE", "CREATED", "SOURCE", "TENANT"}}
	for _, image := range images {
		var size string
		if image.SizeBytes > 0 {
			size = mebibytes(image.SizeBytes)
		}
		rows = append(rows, []string{
			image.Name, fmt.Sprintf("%.19s", image.Digest), string(image.Scope), joinLanguages(image.Languages.List()), size, localTime(image.CreatedAt), image.Source, image.Tenant,
		})
	}
	return rows
}

func imageRemoveCommand() *cobra.Command {
	cmd := fleetCommand("remove NAME", "Forget an installed image, whose space prune then frees, or one of the fleet's", oneArg("image", "base"),
		func(f fleetCall, args []string) error {
			if err := f.DeleteImage(f.ctx, args[0]); err != nil {
				return err
			}
			return f.ids(struct{}{})
		})
	cmd.Aliases = []string{"rm"}
	bindTenantFlag(cmd)
	return orLocal(cmd, withStore(func(_ *cobra.Command, store *vmimages.Store, args []string) error { return store.Remove(args[0]) }))
}

func imageTagCommand() *cobra.Command {
	return namingCommand("tag IMAGE NAME", "Give one of the fleet's images another name", "an image",
		func(image string) schema.ImageRequest { return schema.ImageRequest{Image: image} })
}

func imageCommitCommand() *cobra.Command {
	cmd := namingCommand("commit SNAPSHOT NAME", "Make an image of the files in a session's snapshot", "a snapshot",
		func(id string) schema.ImageRequest { return schema.ImageRequest{Snapshot: id} })
	cmd.Example = "  sandfleet image commit $(sandfleet session snapshot $id --memory=false) prepared"
	return cmd
}

// namingCommand gives its second argument as a name to the image that from makes of its first.
func namingCommand(use, short, source string, from func(string) schema.ImageRequest) *cobra.Command {
	var flags imageFlags
	twoArgs := func(_ *cobra.Command, args []string) error {
		if len(args) != 2 || slices.Contains(args, "") {
			return fmt.Errorf("give %s and the new name, as in `sandfleet image %s`", source, use)
		}
		return nil
	}
	cmd := fleetCommand(use, short, twoArgs, func(f fleetCall, args []string) error {
		req := from(args[0])
		req.Name = args[1]
		req, err := flags.complete(req)
		if err == nil {
			_, err = f.makeImage(req, nil)
		}
		return err
	})
	flags.bind(cmd.Flags())
	return cmd
}
