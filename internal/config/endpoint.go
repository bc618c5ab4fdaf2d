package config

import (
	"fmt"
	"net"
	"net/netip"
	"regexp"
	"strconv"
	"strings"

	"golang.org/x/net/idna"
)

// Endpoint is a host and port, spelled so that equal ones compare equal.
type Endpoint struct {
	// Host is an IP address or a lower-case ASCII name. In an allow list, a
	// name may start with "*." to stand for its subdomains at any depth.
	Host string
	Port uint16
}

// hostPattern wants a last label that starts with a letter, so that no
// resolver can read a name such as 0x7f.1 as an address.
var hostPattern = regexp.MustCompile(`^([a-z0-9_-]{1,63}\.)*[a-z][a-z0-9_-]{0,62}$`)

var hostProfile = idna.New(idna.MapForLookup(), idna.StrictDomainName(false), idna.CheckHyphens(false))

const maxHostLength = 253

// ParseEndpoint reads "host:port" or "[address]:port".
func ParseEndpoint(text string) (Endpoint, error) {
	host, portText, err := net.SplitHostPort(text)
	if err != nil || strings.Contains(text, "/") {
		return Endpoint{}, fmt.Errorf(`%q is not a host and port; write it like "example.com:443", with no scheme or path`, text)
	}
	port, err := strconv.ParseUint(portText, 10, 16)
	if err != nil || port == 0 {
		return Endpoint{}, fmt.Errorf("%q needs one port from 1 to 65535", text)
	}
	if addr, err := netip.ParseAddr(host); err == nil && addr.Zone() == "" {
		return AddrEndpoint(addr, uint16(port)), nil
	}
	name, err := hostProfile.ToASCII(strings.TrimSuffix(host, "."))
	if err != nil || len(name) > maxHostLength || !hostPattern.MatchString(name) {
		return Endpoint{}, fmt.Errorf("%q is neither a host name nor an IP address", host)
	}
	return Endpoint{Host: name, Port: uint16(port)}, nil
}

// AddrEndpoint returns the endpoint that names an address literally.
func AddrEndpoint(addr netip.Addr, port uint16) Endpoint {
	return Endpoint{Host: addr.Unmap().String(), Port: port}
}

// parseRule is ParseEndpoint for an entry of an allow list.
func parseRule(text string) (Endpoint, error) {
	rest, wild := strings.CutPrefix(strings.TrimSpace(text), "*.")
	rule, err := ParseEndpoint(rest)
	if _, literal := rule.Addr(); strings.Contains(rest, "*") || wild && literal {
		return Endpoint{}, fmt.Errorf(`%q: a wildcard stands only for subdomains, as in "*.example.com:443"`, text)
	}
	if wild {
		rule.Host = "*." + rule.Host
	}
	return rule, err
}

// Addr returns the host as an address, unless it is a name.
func (e Endpoint) Addr() (netip.Addr, bool) {
	addr, err := netip.ParseAddr(e.Host)
	return addr, err == nil
}

func (e Endpoint) String() string { return net.JoinHostPort(e.Host, strconv.Itoa(int(e.Port))) }

func (e Endpoint) covers(target Endpoint) bool {
	if suffix, wild := strings.CutPrefix(e.Host, "*"); wild {
		return e.Port == target.Port && strings.HasSuffix(target.Host, suffix)
	}
	return e == target
}

// IsLoopback reports whether the host is localhost or a loopback address.
func (e Endpoint) IsLoopback() bool {
	addr, _ := e.Addr()
	return addr.IsLoopback() || e.Host == "localhost"
}
