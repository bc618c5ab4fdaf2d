package main

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/sandfleet/sandfleet/internal/wire"
	"github.com/sandfleet/sandfleet/schema"
	"github.com/sandfleet/sandfleet/vmimages"
)

func imageCommand() *cobra.Command {
	cmd := fleetGroup("image", "Build, publish and list the images that sandboxes run",
		`  sandfleet image build data && sandfleet image push data
  sandfleet image build -t reports ./reports
  sandfleet image list --fleet`,
		imageBuildCommand(), imageImportCommand(), imageListCommand(), imageRemoveCommand(), imagePruneCommand(),
		imagePushCommand(), imageGetCommand(), imageExportCommand(), imageTagCommand(), imageCommitCommand(),
	)
	cmd.Long = cmd.Short + `.

This machine's store is ~/.local/share/sandfleet/images, or $` + vmimages.StoreEnv + `.
The fleet is the one at SANDFLEET_URL (default http://127.0.0.1:8642, which is
"sandfleet dev"), with the key in SANDFLEET_API_KEY.`
	return cmd
}

type runFunc = func(*cobra.Command, []string) error

// orLocal gives a fleet's command the flag --fleet, without which it runs local instead.
func orLocal(cmd *cobra.Command, local runFunc, localFlags ...string) *cobra.Command {
	remote := cmd.RunE
	onFleet := cmd.Flags().Bool("fleet", false, "use the fleet's catalogue, and not this machine's store")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if *onFleet {
			return remote(cmd, args)
		}
		if flag := flagOtherThan(cmd, append(localFlags, "fleet")...); flag != "" {
			return fmt.Errorf("--%s goes with --fleet", flag)
		}
		return local(cmd, args)
	}
	return cmd
}

// flagOtherThan names a flag that was given and is not among those allowed, if there is one.
func flagOtherThan(cmd *cobra.Command, allowed ...string) (name string) {
	cmd.Flags().Visit(func(flag *pflag.Flag) {
		if !slices.Contains(allowed, flag.Name) {
			name = flag.Name
		}
	})
	return name
}

// imageFlags are those of every command that gives an image a name in the catalogue.
type imageFlags struct {
	tier   string
	labels []string
}

func (o *imageFlags) bind(flags *pflag.FlagSet) {
	flags.StringVar(&o.tier, "tier", "", "`tier` on which the fleet makes and stores it; it runs on all (default: the fleet's choice)")
	flags.StringArrayVar(&o.labels, "label", nil, "add the label `KEY=VALUE` to its name in the catalogue; repeatable")
}

// complete returns the request with the flags' settings, if it is valid.
func (o *imageFlags) complete(req schema.ImageRequest) (_ schema.ImageRequest, err error) {
	req.Tier = schema.Tier(o.tier)
	if req.Labels, err = wire.ParseLabels(o.labels); err != nil {
		return req, err
	}
	return req, req.Validate()
}

var notInNames = regexp.MustCompile(`[^a-z0-9._-]+`)

// plainName makes a name for an image or a file out of any text.
func plainName(text string) string {
	return strings.Trim(notInNames.ReplaceAllString(strings.ToLower(text), "-"), "._-")
}
