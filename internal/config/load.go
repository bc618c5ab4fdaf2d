package config

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/gohcl"
	"github.com/hashicorp/hcl/v2/hclsyntax"
)

type fileBlock struct {
	Version    *int            `hcl:"version,optional"`
	Tenants    []tenantBlock   `hcl:"tenant,block"`
	Networks   []networkBlock  `hcl:"network,block"`
	Operators  []operatorBlock `hcl:"operator,block"`
	Registries *hcl.Attribute  `hcl:"registries,optional"`
	Metrics    *string         `hcl:"metrics,optional"`
	MetricsAt  hcl.Range       `hcl:"metrics,attr_range"`
}

// Load reads a policy file. An empty path gives no tenants and no networks.
// The error has one line for each fault, which starts "file:line:column: ".
func Load(path string) (*File, error) {
	if path == "" {
		return &File{Absent: true}, nil
	}
	raw, err := os.ReadFile(path)
	if err != nil {
		return nil, fmt.Errorf("read the policy: %w", err)
	}
	return Parse(path, raw)
}

// Parse is Load for a file's contents. Relative paths in it start at the
// folder of path.
func Parse(path string, raw []byte) (*File, error) {
	text, err := DecodeText(withMark(raw))
	if err != nil {
		return nil, fmt.Errorf("%s:1:1: %w", path, err)
	}
	if bytes.HasPrefix(bytes.TrimSpace(text), []byte("{")) {
		return nil, fmt.Errorf(`%s:1:1: this looks like JSON; a policy is HCL, such as tenant "acme" { }`, path)
	}
	parsed, diags := hclsyntax.ParseConfig(text, path, hcl.InitialPos)
	if diags.HasErrors() {
		// What follows the first syntax error is mostly its echo.
		return nil, faults(diags[:1]).err(path)
	}
	if found := checkVersion(parsed.Body); len(found) > 0 {
		return nil, found.err(path)
	}
	var block fileBlock
	if diags := gohcl.DecodeBody(parsed.Body, nil, &block); diags.HasErrors() {
		return nil, faults(diags).err(path)
	}
	var found faults
	file, owners := &File{Networks: buildNetworks(block.Networks, &found), Registries: buildRegistries(block.Registries, &found)}, keyOwners{}
	file.Tenants = buildTenants(block.Tenants, file.Networks, owners, &found)
	file.Operators = buildOperators(block.Operators, owners, &found)
	file.MetricsForOperators = metricsForOperators(block.Metrics, block.MetricsAt, &found)
	if len(found) > 0 {
		return nil, found.err(path)
	}
	return file, nil
}

// withMark serves version 1's rule that a policy in UTF-16 needs no byte order
// mark. A valid policy begins with an ASCII character and holds no NUL, so a
// zero among its first two bytes can only be that character's high half.
func withMark(raw []byte) []byte {
	if len(raw) < 2 {
		return raw
	}
	switch bytes.IndexByte(raw[:2], 0) {
	case 0:
		return append([]byte{0xfe, 0xff}, raw...)
	case 1:
		return append([]byte{0xff, 0xfe}, raw...)
	default:
		return raw
	}
}

// checkVersion runs before the rest is decoded, so that a newer file is named
// as such and not as a list of unknown arguments.
func checkVersion(body hcl.Body) faults {
	var head struct {
		Version *int      `hcl:"version,optional"`
		At      hcl.Range `hcl:"version,attr_range"`
		Rest    hcl.Body  `hcl:",remain"`
	}
	found := faults(gohcl.DecodeBody(body, nil, &head))
	if len(found) == 0 && head.Version != nil && *head.Version != Version {
		found.add(head.At, "this release reads policy version %d, not %d; correct the version or upgrade sandfleet", Version, *head.Version)
	}
	return found
}

// faults gathers everything that is wrong with a file.
type faults hcl.Diagnostics

func (f *faults) add(at hcl.Range, format string, args ...any) {
	*f = append(*f, &hcl.Diagnostic{Severity: hcl.DiagError, Subject: &at, Summary: fmt.Sprintf(format, args...)})
}

func (f faults) err(path string) error {
	slices.SortStableFunc(f, func(a, b *hcl.Diagnostic) int { return start(a).Byte - start(b).Byte })
	var lines []error
	for i, fault := range f {
		at := start(fault)
		if i > 0 && fault.Detail != "" && at == start(f[i-1]) && fault.Summary == "Unsuitable value type" {
			continue // HCL's second word on a value that it could not evaluate
		}
		message := fault.Summary
		if fault.Detail != "" {
			message += ": " + fault.Detail
		}
		if fault.Summary == "Variables not allowed" {
			message = "text needs double quotes around it"
		}
		lines = append(lines, fmt.Errorf("%s:%d:%d: %s", path, at.Line, at.Column, message))
	}
	return errors.Join(lines...)
}

func start(fault *hcl.Diagnostic) hcl.Pos {
	if fault.Subject == nil {
		return hcl.InitialPos
	}
	return fault.Subject.Start
}

// positive returns an optional number, or zero if it is absent.
func positive[N int | int64 | float64](value *N, name string, at hcl.Range, found *faults) N {
	if value == nil {
		return 0
	}
	if *value <= 0 {
		found.add(at, "%s must be above 0; leave it out to take the default", name)
	}
	return *value
}

// item is one string of a list, with its own place in the file.
type item struct {
	text string
	at   hcl.Range
}

// items returns the strings of an optional list.
func items(list *hcl.Attribute, found *faults) []item {
	if list == nil {
		return nil
	}
	exprs, diags := hcl.ExprList(list.Expr)
	if diags.HasErrors() {
		found.add(list.Range, `%s must be a list, as in %[1]s = ["…"]`, list.Name)
	}
	var all []item
	for _, expr := range exprs {
		next := item{at: expr.Range()}
		if diags := gohcl.DecodeExpression(expr, nil, &next.text); diags.HasErrors() {
			*found = append(*found, diags[0])
			continue
		}
		all = append(all, next)
	}
	return all
}
