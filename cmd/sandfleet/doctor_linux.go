package main

import (
	"encoding/json"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/sandfleet/sandfleet/schema"
	"github.com/sandfleet/sandfleet/worker"
)

func doctorCommand() *cobra.Command {
	var (
		options worker.SandboxOptions
		needed  []string
		asJSON  bool
	)
	cmd := &cobra.Command{
		Use:   "doctor",
		Short: "Say which tiers work on this machine, and how to mend the others",
		Long: "Doctor tries each tier and says whether it is usable, why, and what to do if not.\n" +
			"It exits with 1 if no tier is usable, or if one named with --tiers is not.",
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			tiers := schema.Tiers()
			if len(needed) > 0 {
				var err error
				if tiers, err = parseTiers(needed); err != nil {
					return err
				}
			}
			usable := 0
			for _, tier := range tiers {
				d := worker.Diagnose(cmd.Context(), tier, options)
				if d.Usable {
					usable++
				}
				if !asJSON {
					printDiagnosis(cmd.OutOrStdout(), d)
				} else if err := json.NewEncoder(cmd.OutOrStdout()).Encode(d); err != nil {
					return err
				}
			}
			if usable == 0 || len(needed) > 0 && usable < len(tiers) {
				return exitCode(1)
			}
			return nil
		},
	}
	cmd.Flags().StringSliceVar(&needed, "tiers", nil, "try only this `list` of tiers, and require them all")
	cmd.Flags().BoolVar(&asJSON, "json", false, "print a line of JSON for each tier")
	sandboxFlags(cmd.Flags(), &options)
	return cmd
}

func printDiagnosis(w io.Writer, d worker.Diagnosis) {
	verdict := "usable"
	if !d.Usable {
		verdict = "not usable"
	}
	fmt.Fprintf(w, "%-10s %s: %s\n", d.Tier, verdict, d.Reason)
	if d.Fix != "" {
		fmt.Fprintf(w, "%-10s fix: %s\n", "", d.Fix)
	}
	for _, warning := range d.Warnings {
		fmt.Fprintf(w, "%-10s warning: %s\n", "", warning)
	}
}
