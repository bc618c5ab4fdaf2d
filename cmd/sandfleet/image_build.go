package main

import (
	"cmp"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sandfleet/sandfleet/cmd/sandfleet/internal/buildcmd"
	"github.com/sandfleet/sandfleet/schema"
	"github.com/sandfleet/sandfleet/vmimages"
)

type buildOptions struct {
	imageFlags
	req       schema.ImageRequest
	file      string
	buildArgs []string
}

func imageBuildCommand() *cobra.Command {
	var o buildOptions
	cmd := fleetCommand("build FOLDER|"+strings.Join(vmimages.Presets(), "|")+"|RECIPE.hcl",
		"Build a folder's Dockerfile on the fleet, or a standard image or a recipe here", oneArg("image to build", "data"),
		func(f fleetCall, args []string) error { return o.build(f, args[0]) })
	cmd.Long = `Build a folder's Dockerfile on the fleet, which puts the image in its catalogue.
Each step runs in a sandbox. Ctrl-C stops the build, and leaves the name as it was.

A standard image or a recipe is built on this machine instead, from Debian's packages
and pip's, and takes no flag but --name. "sandfleet image push" then publishes it.`
	cmd.Example = "  sandfleet image build -t tasks/django -f Dockerfile .\n  sandfleet image build data\n  sandfleet image build reports.hcl"
	flags := cmd.Flags()
	flags.StringVarP(&o.req.Name, "name", "t", "", "name of the image (default: the folder's or the recipe's)")
	flags.StringVarP(&o.file, "file", "f", "", "the Dockerfile, or - for stdin (default: the folder's)")
	flags.StringArrayVar(&o.buildArgs, "build-arg", nil, "set an ARG: `NAME=VALUE`, or NAME for its value here; repeatable")
	flags.StringVar(&o.req.Target, "target", "", "`stage` that becomes the image (default: the last)")
	flags.BoolVar(&o.req.NoCache, "no-cache", false, "run every step again")
	flags.StringVar(&o.req.Network, "network", "", "network `profile` of each step (default: no network)")
	flags.Var((*milliseconds)(&o.req.Limits.TimeoutMS), "timeout", "wall time of each step (default 30m)")
	flags.Var((*milliseconds)(&o.req.Limits.CPUMS), "cpu-time", "processor time of each step (default: no limit)")
	flags.Int64Var(&o.req.Limits.OutputBytes, "output-bytes", 0, "bytes shown of each step's stdout and stderr (default 8388608)")
	flags.Float64Var(&o.req.Limits.CPUs, "cpus", 0, "share of processors (default 2)")
	flags.Int64Var(&o.req.Limits.MemoryMB, "memory-mb", 0, "memory in MiB (default 2048)")
	flags.Int64Var(&o.req.Limits.Processes, "processes", 0, "processes and threads (default 1024)")
	flags.Int64Var(&o.req.Limits.DiskMB, "disk-mb", 0, "what a stage may change, in MiB (default 8192)")
	bindPreload(cmd, &o.req.Preload)
	o.bind(flags)

	onFleet := cmd.RunE
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if info, err := os.Stat(args[0]); o.file != "" || err == nil && info.IsDir() && !slices.Contains(vmimages.Presets(), args[0]) {
			return onFleet(cmd, args)
		}
		if flag := flagOtherThan(cmd, "name"); flag != "" {
			return fmt.Errorf("--%s is for a Dockerfile, and %s is not taken for a folder; name one, as in ./reports", flag, args[0])
		}
		return buildHere(o.req.Name)(cmd, args)
	}
	return cmd
}

func (o *buildOptions) build(f fleetCall, dir string) error {
	if err := checkLimitFlags(f.cmd); err != nil {
		return err
	}
	folder, err := buildcmd.Open(dir, o.file, f.cmd.InOrStdin())
	if err != nil {
		return err
	}
	req := o.req
	req.Dockerfile, req.BuildArgs = folder.Dockerfile, buildcmd.Args(o.buildArgs)
	if req.Name == "" {
		whole, err := filepath.Abs(dir)
		if req.Name = plainName(filepath.Base(whole)); cmp.Or(err, schema.CheckImageName(req.Name)) != nil {
			return fmt.Errorf("the name of %s will not do for an image; give one with --name", whole)
		}
	}
	if req, err = o.complete(req); err != nil {
		return err
	}
	layer, err := folder.Measure(f.ctx)
	if err != nil {
		return err
	}
	req.Context = []string{layer.Digest}
	_, err = f.makeImage(req, func(string) (io.ReadCloser, error) {
		return showUpload(f.cmd.ErrOrStderr(), "the folder", layer.SizeBytes, folder.Tar(f.ctx, layer)), nil
	})
	return err
}
