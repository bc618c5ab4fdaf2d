package config

import (
	"cmp"
	"net/http"
	"path/filepath"
	"slices"

	"github.com/hashicorp/hcl/v2"
	"golang.org/x/net/http/httpguts"

	"github.com/sandfleet/sandfleet/schema"
)

type networkBlock struct {
	Name             string            `hcl:"name,label"`
	At               hcl.Range         `hcl:",def_range"`
	Allow            *hcl.Attribute    `hcl:"allow,optional"`
	MaxBytes         *int64            `hcl:"max_bytes,optional"`
	MaxBytesAt       hcl.Range         `hcl:"max_bytes,attr_range"`
	MaxConnections   *int              `hcl:"max_connections,optional"`
	MaxConnectionsAt hcl.Range         `hcl:"max_connections,attr_range"`
	CAFile           string            `hcl:"ca_file,optional"`
	Env              map[string]string `hcl:"env,optional"`
	EnvAt            hcl.Range         `hcl:"env,attr_range"`
	Credentials      []credentialBlock `hcl:"credential,block"`
}

type credentialBlock struct {
	Endpoint   string    `hcl:"endpoint,label"`
	At         hcl.Range `hcl:",def_range"`
	Header     string    `hcl:"header"`
	HeaderAt   hcl.Range `hcl:"header,attr_range"`
	FromFile   string    `hcl:"from_file"`
	FromFileAt hcl.Range `hcl:"from_file,attr_range"`
	PlainHTTP  *bool     `hcl:"plain_http,optional"`
}

// framingHeaders steer a connection, so no credential can travel in them.
var framingHeaders = []string{"Host", "Connection", "Content-Length", "Transfer-Encoding", "Te", "Trailer", "Upgrade"}

// Allows reports whether the allow list covers an endpoint.
func (n Network) Allows(target Endpoint) bool {
	return slices.ContainsFunc(n.Allow, func(rule Endpoint) bool { return rule.covers(target) })
}

func buildNetworks(blocks []networkBlock, found *faults) map[string]Network {
	networks := map[string]Network{}
	for _, b := range blocks {
		if b.Name == "" {
			found.add(b.At, `a network needs a name, as in network "pypi"`)
		}
		if _, taken := networks[b.Name]; taken {
			found.add(b.At, "network %q is defined twice; merge the blocks or rename one", b.Name)
		}
		n := Network{
			Name:           b.Name,
			Allow:          b.rules(found),
			Credentials:    map[Endpoint]Credential{},
			MaxBytes:       cmp.Or(positive(b.MaxBytes, "max_bytes", b.MaxBytesAt, found), DefaultMaxBytes),
			MaxConnections: cmp.Or(positive(b.MaxConnections, "max_connections", b.MaxConnectionsAt, found), DefaultMaxConnections),
			CAFile:         beside(b.At.Filename, b.CAFile),
			Env:            b.Env,
		}
		if err := (schema.SessionRequest{Env: b.Env}).Validate(); err != nil {
			found.add(b.EnvAt, "%v", err)
		}
		for _, credential := range b.Credentials {
			credential.addTo(n, found)
		}
		networks[b.Name] = n
	}
	return networks
}

func (b networkBlock) rules(found *faults) []Endpoint {
	if b.Allow == nil {
		found.add(b.At, `network %q needs a list of hosts, such as allow = ["pypi.org:443"]`, b.Name)
	}
	var rules []Endpoint
	for _, entry := range items(b.Allow, found) {
		rule, err := parseRule(entry.text)
		if err != nil {
			found.add(entry.at, "allow: %v", err)
			continue
		}
		rules = append(rules, rule)
	}
	return rules
}

func (b credentialBlock) addTo(n Network, found *faults) {
	header := http.CanonicalHeaderKey(b.Header)
	if !httpguts.ValidHeaderFieldName(header) || slices.Contains(framingHeaders, header) {
		found.add(b.HeaderAt, `header must be the bare name of an end-to-end header, such as "Authorization"; its whole value goes in from_file`)
	}
	if b.FromFile == "" {
		found.add(b.FromFileAt, "from_file must name the file that holds the header's value")
	}
	target, err := ParseEndpoint(b.Endpoint)
	_, taken := n.Credentials[target]
	switch {
	case err != nil:
		found.add(b.At, "a credential is for one host and port: %v", err)
	case taken:
		found.add(b.At, "%s has a credential already; keep one", target)
	case !n.Allows(target):
		found.add(b.At, "%s has a credential but is not allowed; add it to allow", target)
	}
	plain := target.Port == 80 || target.IsLoopback()
	if b.PlainHTTP != nil {
		plain = *b.PlainHTTP
	}
	n.Credentials[target] = Credential{Header: header, FromFile: beside(b.At.Filename, b.FromFile), PlainHTTP: plain}
}

// beside resolves a path that the policy file names.
func beside(policyPath, path string) string {
	if path == "" || filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(filepath.Dir(policyPath), path)
}
