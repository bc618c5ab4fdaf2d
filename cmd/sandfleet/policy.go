package main

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/json"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/sandfleet/sandfleet/internal/config"
)

func policyCommand() *cobra.Command {
	policy := &cobra.Command{
		Use:   "policy",
		Short: "Work with the operator's policy file",
		// Without these a mistyped subcommand would print help and succeed.
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	policy.AddCommand(policyCheckCommand())
	return policy
}

func policyCheckCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "check FILE",
		Short: "Report every fault in a policy file, with its line",
		Args:  oneArg("file", "policy.hcl"),
		RunE: func(cmd *cobra.Command, args []string) error {
			file, err := config.Load(args[0])
			if err != nil {
				fmt.Fprintln(cmd.ErrOrStderr(), err)
				return exitCode(1)
			}
			keys := 0
			for _, tenant := range file.Tenants {
				keys += len(tenant.KeyHashes)
			}
			for _, hashes := range file.Operators {
				keys += len(hashes)
			}
			_, err = fmt.Fprintf(cmd.OutOrStdout(), "%s is valid (tenants: %d, keys: %d, networks: %d, operators: %d)\n",
				args[0], len(file.Tenants), keys, len(file.Networks), len(file.Operators))
			return err
		},
	}
}

func keyCommand() *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "key",
		Short: "Make an API key, and the digest that goes in the policy file",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			key := newAPIKey()
			digest := fmt.Sprintf("%x", sha256.Sum256([]byte(key)))
			if asJSON {
				return json.NewEncoder(cmd.OutOrStdout()).Encode(map[string]string{"key": key, "sha256": digest})
			}
			_, err := fmt.Fprintf(cmd.OutOrStdout(),
				"Give this to the tenant or operator. It is stored nowhere:\n  SANDFLEET_API_KEY=%s\n\n"+
					"Add this to the policy file, in their block: tenant \"NAME\" {}, or operator \"NAME\" {} for one who sees and steers the whole fleet:\n  api_key_sha256 = [%q]\n",
				key, digest)
			return err
		},
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, `print {"key", "sha256"}`)
	return cmd
}

// newAPIKey returns 160 random bits in the only shape that every release of
// E2B's SDKs will send.
func newAPIKey() string {
	secret := make([]byte, 20)
	rand.Read(secret)
	return fmt.Sprintf("e2b_%x", secret)
}
