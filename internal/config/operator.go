package config

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"regexp"
	"strings"

	"github.com/hashicorp/hcl/v2"
)

type operatorBlock struct {
	Name string         `hcl:"name,label"`
	At   hcl.Range      `hcl:",def_range"`
	Keys *hcl.Attribute `hcl:"api_key_sha256,optional"`
}

func buildOperators(blocks []operatorBlock, owners keyOwners, found *faults) map[string][]KeyHash {
	var operators map[string][]KeyHash
	for _, b := range blocks {
		if !ValidName(b.Name) {
			found.add(b.At, "operator name %q must be 1 to 32 lower-case letters, digits and hyphens, and not start with a hyphen", b.Name)
		}
		if _, taken := operators[b.Name]; taken {
			found.add(b.At, "operator %q is defined twice; merge the blocks or rename one", b.Name)
		}
		if b.Keys == nil {
			found.add(b.At, "operator %q has no api_key_sha256; make a key with `sandfleet key`", b.Name)
		}
		if operators == nil {
			operators = map[string][]KeyHash{}
		}
		operators[b.Name] = owners.claim(b.Keys, fmt.Sprintf("operator %q", b.Name), found)
	}
	return operators
}

func metricsForOperators(readers *string, at hcl.Range, found *faults) bool {
	if readers == nil {
		return false
	}
	choice := strings.ToLower(strings.TrimSpace(*readers))
	if choice != "operators" && choice != "tenants" {
		found.add(at, `metrics is %q; say who may read /metrics: "operators", or "tenants" for any key`, *readers)
	}
	return choice == "operators"
}

// keyOwners says which tenant or operator has each key.
type keyOwners map[KeyHash]string

// claim never quotes a bad entry, since that is often the key itself.
func (owners keyOwners) claim(keys *hcl.Attribute, owner string, found *faults) []KeyHash {
	var hashes []KeyHash
	for _, entry := range items(keys, found) {
		digest, err := hex.DecodeString(strings.TrimSpace(entry.text))
		if err != nil || len(digest) != sha256.Size {
			found.add(entry.at, "api_key_sha256 takes the 64 hex digits of a key's SHA-256, never the key; `sandfleet key` prints both")
			continue
		}
		hash := KeyHash(digest)
		if hash == sha256.Sum256(nil) {
			found.add(entry.at, "this is the SHA-256 of an empty key; make a key with `sandfleet key`")
		}
		if other, taken := owners[hash]; taken && other != owner {
			found.add(entry.at, "%s has this key already; make another with `sandfleet key`", other)
		}
		owners[hash] = owner
		hashes = append(hashes, hash)
	}
	return hashes
}

var registryPattern = regexp.MustCompile(`^([a-z0-9]([a-z0-9.-]*[a-z0-9])?|\[[0-9a-f:]+\])(:[0-9]{1,5})?$`)

func buildRegistries(list *hcl.Attribute, found *faults) (hosts []string) {
	for _, entry := range items(list, found) {
		host := strings.ToLower(strings.TrimSpace(entry.text))
		if !registryPattern.MatchString(host) {
			found.add(entry.at, "registry %q must be a host and perhaps a port, as in docker.io, with no scheme, path or wildcard", entry.text)
		}
		hosts = append(hosts, host)
	}
	return hosts
}
